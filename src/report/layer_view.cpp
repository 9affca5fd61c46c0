#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "analyze/short_names.h"
#include "analyze/tables/passes.h"
#include "analyze/tables/roofline.h"
#include "platform/text.h"
#include "report/figures.h"
#include "report/outline.h"
#include "report/terminal_text.h"
#include "report/views.h"

namespace layerprof::report {
namespace {

using analyze::Figure;
using analyze::LayerRow;
using analyze::NodeRow;
using analyze::Result;

// The figures of one row, whether it is a layer's, a node's or several layers'.
struct Line {
  std::string type;
  Figure calls;
  Figure total_ms;
  Figure stddev_ms;
  Figure self_ms;
  analyze::Throughput executed;
  Figure backward_ms;
  Figure device_ms;
  Figure allocated_bytes;
  Figure other_ms;  // In neither pass. It is not in `total_ms`.
  bool has_bar = true;
};

// --top ranks by GPU time by default, but the engine's host times include the GPU's and say more.
Options with_ranking(const Result& result, Options options) {
  if (options.top && options.sort.empty() && result.is_waiting_for_device())
    options.sort = "self_ms";
  return options;
}

// A kernel's name can go on for pages, and its start tells most.
std::vector<std::string> shorten_kernel_names(const std::vector<analyze::CallRow>& kernels) {
  constexpr int longest_name = 61;
  std::vector<analyze::LongName> names;
  names.reserve(kernels.size());
  for (const analyze::CallRow& kernel : kernels) names.push_back({kernel.name, longest_name});
  return analyze::shorten_apart(names, {display_width, keep_start, true});
}

class LayerView {
 public:
  LayerView(const Result& result, const Options& options)
      : result_(result),
        options_(options),
        outline_(make_outline(result.layers, root_name(result), with_ranking(result, options))),
        has_children_(result.layers.size(), false) {
    for (const LayerRow& layer : result.layers) {
      if (layer.parent >= 0) has_children_[layer.parent] = true;
    }
    if (shows_passes()) outside_ms_ = analyze::time_outside_passes(result.layers);
    for (const NodeRow& node : result.nodes) {
      if (node.layer) nodes_of_.emplace(*node.layer, &node);
    }
  }

  Table make() && {
    for (const OutlineRow& row : outline_.rows) {
      const LayerRow& layer = result_.layers[row.layers.front()];
      const bool is_top = layer.parent < 0 && !options_.top;
      Line line = row.is_rest ? sum_of(row.layers) : describe(row.layers.front());
      if (options_.events && !result_.layer_ops.empty()) {  // Their names need the room.
        line.executed = {};
        line.allocated_bytes.reset();
      }
      set_other_time_apart(row.layers, line);
      line.has_bar = !is_top;
      add({.cells = {row.name}, .branches = row.branches}, line,
          is_top ? TableRow::Style::strong : TableRow::Style::plain);
      if (!options_.events || row.is_rest) continue;
      result_.layer_ops.empty() ? add_nodes(layer, row) : add_operators(row);
    }
    if (!options_.top && options_.filter.empty()) add_unattributed();
    fill_in_figures();
    if (outline_.is_folded && !options_.depth) table_.notes.emplace_back(folded_note);
    return std::move(table_);
  }

 private:
  // Whether the column of total times is headed "Forward".
  bool shows_passes() const {
    const LayerRow& root = result_.layers.front();
    return root.backward_ms && (!root.device_ms || result_.is_waiting_for_device());
  }

  // Moves the time of the optimizer and its like from the Forward column to the Other column.
  void set_other_time_apart(const std::vector<int>& layers, Line& line) const {
    if (outside_ms_.empty()) return;
    double other_ms = 0;
    for (const int id : layers) other_ms += outside_ms_[id];
    if (other_ms <= 0 || !line.total_ms) return;
    line.other_ms = other_ms;
    const double forward_ms = *line.total_ms - other_ms;
    line.total_ms = forward_ms > 1e-9 ? Figure(forward_ms) : std::nullopt;
    if (line.total_ms) line.stddev_ms.reset();  // It was that of the sum.
  }

  void add(TableRow row, const Line& line, TableRow::Style style) {
    row.style = line.total_ms || line.other_ms || line.device_ms ? style : TableRow::Style::faint;
    table_.rows.push_back(std::move(row));
    lines_.push_back(line);
  }

  void add_unattributed() {
    const analyze::DeviceTime& device = result_.device;
    Line rest{.total_ms = result_.unattributed_ms,
              .stddev_ms = result_.unattributed_stddev_ms,
              .device_ms = device.unattributed_ms,
              .has_bar = false};
    analyze::accumulate(rest.device_ms, device.unlaunched_ms, -1);
    if (shows_passes()) {
      std::swap(rest.total_ms, rest.other_ms);
      rest.stddev_ms.reset();  // Its column belongs to the forward pass.
    }
    if (result_.unattributed_ms) add({.cells = {"unattributed"}}, rest, TableRow::Style::faint);
    if (device.unlaunched_ms > 0.0) {
      add({.cells = {"no launch record"}}, {.device_ms = device.unlaunched_ms, .has_bar = false},
          TableRow::Style::faint);
    }
  }

  // The operators of the nodes in a layer that is not the model's own.
  std::string list_ops(const LayerRow& layer) const {
    std::vector<std::string_view> ops;
    const auto [first, last] = nodes_of_.equal_range(layer.path);
    for (auto node = first; node != last; ++node) {
      if (std::ranges::count(ops, node->second->op) == 0) ops.push_back(node->second->op);
    }
    return fmt::format("{}", fmt::join(ops, " "));
  }

  Line describe(int id) const {
    const LayerRow& layer = result_.layers[id];
    if (weight_of(layer) == 0 && !layer.fused_into.empty()) {
      const std::string& owner = layer.fused_into.front();
      const std::string name =
          owner.empty() ? root_name(result_) : owner.substr(owner.rfind('.') + 1);
      return {.type = std::string(trim(fmt::format("{} → {}", layer.type, name)))};
    }
    if (layer.calls == 0.0) {
      // A module that is never called may still have its work done, by its parent's fused path.
      const std::string_view state = result_.context.source.is_python_package ? "called" : "run";
      return {.type = std::string(trim(fmt::format("(not {}) {}", state, layer.type)))};
    }

    Line line{layer.type, layer.calls, layer.total_ms, layer.stddev_ms, {}, layer.executed};
    if (layer.backward_ms > 0.0) line.backward_ms = layer.backward_ms;
    line.device_ms = options_.top ? layer.device_self_ms : layer.device_ms;
    line.allocated_bytes = layer.allocated_bytes;
    if (layer.parent < 0 && layer.type == root_name(result_) && !options_.top) line.type.clear();
    // "Conv2d_3" has its type in its name.
    const std::string_view leaf = std::string_view(layer.path).substr(layer.path.rfind('.') + 1);
    if (result_.context.source.names_layers_by_type && leaf.starts_with(line.type))
      line.type.clear();
    // Its work includes its children's, and would mislead beside its own time.
    if (options_.top && has_children_[id]) line.executed = {};
    // The own time of a layer with no children is its total.
    if (options_.top || (has_children_[id] && layer.self_ms > 0.0)) line.self_ms = layer.self_ms;
    if (layer.role == profile::LayerRole::inserted || layer.role == profile::LayerRole::unmapped) {
      line.type = list_ops(layer);
      line.calls.reset();
    }
    for (const std::string& name : layer.absorbed) {
      line.type += (line.type.empty() ? "+" : " +") + name;
    }
    return line;
  }

  Line sum_of(const std::vector<int>& layers) const {
    Line line;
    for (const int id : layers) {
      analyze::accumulate(line.total_ms, result_.layers[id].total_ms);
      analyze::accumulate(line.backward_ms, result_.layers[id].backward_ms);
      analyze::accumulate(line.device_ms, result_.layers[id].device_ms);
      analyze::accumulate(line.allocated_bytes, result_.layers[id].allocated_bytes);
      analyze::accumulate(line.executed.flops, result_.layers[id].executed.flops);
      analyze::accumulate(line.executed.bytes, result_.layers[id].executed.bytes);
    }
    return line;
  }

  void add_nodes(const LayerRow& layer, const OutlineRow& row) {
    const auto [first, last] = nodes_of_.equal_range(layer.path);
    for (auto entry = first; entry != last; ++entry) {
      const NodeRow& node = *entry->second;
      const Line line{node.kernel.empty() ? node.op : node.kernel,
                      node.calls,
                      node.self_ms,
                      node.self_ms == node.total_ms ? node.stddev_ms : std::nullopt,
                      {},
                      node.executed,
                      {},
                      node.device_ms};
      add({.cells = {node.name}, .branches = row.below + (row.is_open ? "│ · " : "  · ")}, line,
          TableRow::Style::faint);
    }
  }

  // Lists the layer's operators with their own times, which add up to the layer's. Under each come
  // its kernels.
  void add_operators(const OutlineRow& row) {
    constexpr double least_share = 0.05;
    const LayerRow& layer = result_.layers[row.layers.front()];
    const double own_ms = layer.self_ms.value_or(0) + layer.backward_self_ms.value_or(0);
    const std::string indent = row.below + (row.is_open ? "│ " : "  ");
    for (const analyze::LayerOpRow& entry : std::ranges::equal_range(
             result_.layer_ops, row.layers.front(), {}, &analyze::LayerOpRow::layer)) {
      const analyze::OpRow& op = entry.op;
      if (!options_.all && entry.kernels.empty() && op.self_ms < least_share * own_ms) continue;
      Line line{.calls = op.calls, .device_ms = op.device_ms};
      (entry.is_backward ? line.backward_ms : line.total_ms) = op.self_ms;
      if (shows_passes() && !analyze::is_of_forward_pass(layer.role)) {
        std::swap(line.total_ms, line.other_ms);
      }
      add({.cells = {op.name}, .branches = indent + "· "}, line, TableRow::Style::faint);
      std::vector<std::string> names = shorten_kernel_names(entry.kernels);
      for (const analyze::CallRow& kernel : entry.kernels) {
        add({.cells = {std::move(names[&kernel - entry.kernels.data()])},
             .branches = indent + "  · "},
            {.calls = kernel.calls, .device_ms = kernel.total_ms}, TableRow::Style::faint);
      }
    }
  }

  void fill_in_figures() {
    // Shares are of the GPU's time if it leads. A list of the top layers ranks their own time.
    const Figure on_device =
        result_.is_waiting_for_device() ? std::nullopt : result_.layers.front().device_ms;
    const auto share_of = [&](const Line& line) {
      if (on_device) return line.device_ms;
      if (options_.top && line.self_ms) return line.self_ms;
      Figure part = line.total_ms;
      analyze::accumulate(part, line.other_ms);
      if (!options_.top) analyze::accumulate(part, line.backward_ms);
      return part;
    };
    double largest = 0;
    double longest_bar = 0;
    bool has_repeats = false;
    for (const Line& line : lines_) {
      largest = std::max(largest, line.total_ms.value_or(0));
      if (line.has_bar) longest_bar = std::max(longest_bar, share_of(line).value_or(0));
      has_repeats = has_repeats || line.calls.value_or(1) != 1;
    }
    const double host_whole =
        result_.profiled_ms.value_or(result_.layers.front().total_ms.value_or(largest));
    const double whole =
        on_device ? *on_device + result_.device.unattributed_ms.value_or(0) : host_whole;
    const TimeScale time(host_whole);
    const TimeScale device_time(whole);
    const std::string time_heading = on_device ? "Host " : (shows_passes() ? "Forward " : "Total ");
    table_.columns = {{"Layer", Column::Kind::name},
                      {"Type", Column::Kind::label},
                      {"Calls"},
                      {time_heading + time.unit()},
                      {"±"},
                      {"Own"},
                      {"Backward"},
                      {"Other"},
                      {"GPU " + device_time.unit()},
                      {"Share"},
                      {"", Column::Kind::bar}};
    add_throughput_columns(table_.columns);
    // There is room for one column of bytes, and where memory was recorded that tells more.
    const auto bytes = std::ranges::find(table_.columns, "Bytes", &Column::heading);
    const bool shows_memory = result_.layers.front().allocated_bytes.has_value();
    if (shows_memory) bytes->heading = "Alloc";
    for (size_t index = 0; index < lines_.size(); ++index) {
      const Line& line = lines_[index];
      const Figure part = share_of(line);
      std::vector<std::string>& cells = table_.rows[index].cells;
      cells.insert(
          cells.end(),
          {line.type, has_repeats ? format_calls(line.calls) : "", time(line.total_ms),
           time(line.stddev_ms), time(line.self_ms), time(line.backward_ms), time(line.other_ms),
           device_time(line.device_ms), part ? format_percent(*part / whole, 1) : "",
           line.has_bar ? format_bar(part.value_or(0) / longest_bar) : ""});
      analyze::Throughput executed = line.executed;
      if (shows_memory) executed.bytes = line.allocated_bytes;
      add_throughput_cells(executed, cells);
    }
    table_.drop_empty_columns();
  }

  const Result& result_;
  const Options& options_;
  Outline outline_;
  std::vector<bool> has_children_;
  std::vector<double> outside_ms_;  // By layer. Empty unless the passes are shown.
  std::multimap<std::string_view, const NodeRow*> nodes_of_;
  Table table_;
  std::vector<Line> lines_;  // One for each row of the table.
};

}  // namespace

Table layer_view(const Result& result, const Options& options) {
  return LayerView(result, options).make();
}

}  // namespace layerprof::report
