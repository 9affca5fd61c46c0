// The views that are plain lists: nodes, operators, kernels and API calls.
#include <fmt/format.h>

#include <algorithm>

#include "report/figures.h"
#include "report/selection.h"
#include "report/views.h"

namespace layerprof::report {
namespace {

using analyze::CallRow;
using analyze::NodeRow;
using analyze::OpRow;
using analyze::Result;

template <typename Row>
double largest_of(const std::vector<Row>& rows, analyze::Figure Row::* figure) {
  double largest = 0;
  for (const Row& row : rows) largest = std::max(largest, (row.*figure).value_or(0));
  return largest;
}

void add_share_cells(analyze::Figure part, double whole, double largest,
                     std::vector<std::string>& cells) {
  cells.push_back(part ? format_percent(*part / whole, 1) : "");
  cells.push_back(format_bar(part.value_or(0) / largest));
}

// A list too long to read is cut to its largest rows, unless the reader has chosen otherwise.
template <typename Row>
std::vector<int> choose_rows(const std::vector<Row>& rows, Options options, Table& table) {
  constexpr int longest_list = 100;
  constexpr int cut_list = 40;
  const bool is_cut =
      !options.all && !options.top && options.filter.empty() && std::ssize(rows) > longest_list;
  if (is_cut) {
    options.top = cut_list;
    table.notes.push_back(fmt::format(
        "These are the top {} of {} rows: --all or --top N shows more.", cut_list, rows.size()));
  }
  return select_rows(rows, options);
}

}  // namespace

Table node_view(const Result& result, const Options& options) {
  const double largest = largest_of(result.nodes, &NodeRow::self_ms);
  double sum = 0;
  for (const NodeRow& node : result.nodes) sum += node.self_ms.value_or(0);
  const double whole = result.profiled_ms.value_or(sum);
  const TimeScale time(whole);
  const bool has_repeats = std::ranges::any_of(
      result.nodes, [](const NodeRow& node) { return node.calls.value_or(1) != 1; });
  Table table{.columns = {{"Node", Column::Kind::name},
                          {"Operator", Column::Kind::label},
                          {"Layer", Column::Kind::name},
                          {"Kernel", Column::Kind::label},
                          {"Calls"},
                          {"Own " + time.unit()},
                          {"±"},
                          {"Share"},
                          {"", Column::Kind::bar},
                          {"GFLOP/s"},
                          {"Roof"}}};
  for (const int index : choose_rows(result.nodes, options, table)) {
    const NodeRow& node = result.nodes[index];
    std::vector<std::string> cells = {
        node.name,
        node.sources.size() > 1 ? fmt::format("{} +{}", node.op, node.sources.size() - 1) : node.op,
        node.layer == "" ? root_name(result) : node.layer.value_or(""),
        node.kernel,
        has_repeats ? format_calls(node.calls) : "",
        time(node.self_ms),
        node.self_ms == node.total_ms ? time(node.stddev_ms) : ""};
    add_share_cells(node.self_ms, whole, largest, cells);
    std::vector<std::string> throughput;
    add_throughput_cells(node.executed, throughput);
    cells.insert(cells.end(), throughput.end() - 2, throughput.end());
    table.rows.push_back({std::move(cells)});
  }
  table.drop_empty_columns();
  return table;
}

Table op_view(const Result& result, const Options& options) {
  const double largest = largest_of(result.ops, &OpRow::self_ms);
  double sum = 0;
  for (const OpRow& op : result.ops) sum += op.self_ms.value_or(0);
  const double whole = result.profiled_ms.value_or(sum);
  const TimeScale time(whole > 0 ? whole : largest_of(result.ops, &OpRow::total_ms));
  const bool has_nesting =
      std::ranges::any_of(result.ops, [](const OpRow& op) { return op.total_ms != op.self_ms; });
  Table table{.columns = {{"Operator", Column::Kind::label},
                          {"Calls"},
                          {"Own " + time.unit()},
                          {"±"},
                          {"Total"},
                          {"GPU"},
                          {"Share"},
                          {"", Column::Kind::bar}}};
  add_throughput_columns(table.columns);
  for (const int index : choose_rows(result.ops, options, table)) {
    const OpRow& op = result.ops[index];
    std::vector<std::string> cells = {op.name,
                                      format_calls(op.calls),
                                      time(op.self_ms),
                                      time(op.stddev_ms),
                                      has_nesting ? time(op.total_ms) : "",
                                      time(op.device_ms)};
    add_share_cells(op.self_ms, whole, largest, cells);
    add_throughput_cells(op.executed, cells);
    table.rows.push_back({std::move(cells)});
  }
  table.drop_empty_columns();
  return table;
}

Table call_view(const std::vector<CallRow>& rows, const Options& options) {
  double whole = 0;
  for (const CallRow& row : rows) whole += row.total_ms.value_or(0);
  const double largest = largest_of(rows, &CallRow::total_ms);
  const TimeScale time(largest);
  const auto own_unit = [](analyze::Figure ms) { return ms ? format_time(*ms) : ""; };
  Table table{.columns = {{"Name", Column::Kind::label},
                          {"Calls"},
                          {"Total " + time.unit()},
                          {"Share"},
                          {"", Column::Kind::bar},
                          {"Mean"},
                          {"Min"},
                          {"Max"}}};
  for (const int index : choose_rows(rows, options, table)) {
    const CallRow& row = rows[index];
    std::vector<std::string> cells = {row.name, format_calls(row.calls), time(row.total_ms)};
    add_share_cells(row.total_ms, whole, largest, cells);
    cells.push_back(row.total_ms && row.calls > 0.0 ? format_time(*row.total_ms / *row.calls) : "");
    cells.insert(cells.end(), {own_unit(row.min_ms), own_unit(row.max_ms)});
    table.rows.push_back({std::move(cells)});
  }
  table.drop_empty_columns();
  return table;
}

}  // namespace layerprof::report
