// The profile of TensorFlow Lite's benchmark_model. A subgraph runs inside a node of the main
// graph, and so do a delegate's own nodes. Each of those gets a result of its own.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "import/builders/summary_builder.h"
#include "import/reader.h"
#include "import/tensorflow/tflite_tables.h"
#include "platform/text.h"

namespace layerprof::import {
namespace {

using profile::Nanoseconds;

// A node is named after its outputs and its index: "[net/conv/Relu;net/conv/Conv2D]:3". Only the
// first name is surely its own. The others include constants that it shares with other layers.
std::string_view source_of(std::string_view name) {
  constexpr std::string_view delegate = "Delegate/";
  if (name.starts_with(delegate)) return name.substr(delegate.size());
  if (!name.starts_with('[')) return name;
  const size_t end = std::min({name.find(';'), name.find(", "), name.rfind(']')});
  return end > 1 ? name.substr(1, end - 1) : name;
}

// The calls are rounded down. If a node runs more often in some runs than in others, only its share
// gives its whole time.
Nanoseconds time_per_run(const TfLiteRow& row, std::optional<Nanoseconds> run_time) {
  constexpr double rounding_of_time = 500;
  constexpr double margin = 1.02;
  const auto once = static_cast<double>(row.time);
  const double by_share = static_cast<double>(run_time.value_or(0)) * row.percent / 100;
  const bool has_part_of_call = by_share > margin * (once + rounding_of_time) * row.calls &&
                                by_share < once * (row.calls + 1);
  return std::llround(
      std::min<double>(has_part_of_call ? by_share : once * row.calls, longest_time));
}

void warn_of_missing_rows(const TfLiteGraph& graph, profile::Context& context) {
  constexpr double least_percent = 99;
  const double percent = graph.rows.back().percent_so_far;
  if (percent >= least_percent || !graph.damaged_rows.empty()) return;
  context.warnings.push_back(
      {profile::WarningKind::events_lost,
       fmt::format("The table's rows have only {:.0f}% of the time. Give the whole of the table "
                   "under Run Order.",
                   percent)});
}

// Older releases list a delegate's nodes in the main table, beside the node that contains them.
bool is_inside_delegate(const TfLiteRow& row) { return row.type == "DelegateOpInvoke"; }

void add_graph(Input& input, const TfLiteGraph& graph, Profiles& profiles) {
  SummaryBuilder builder(input, "tflite", "TensorFlow Lite");
  SummaryBuilder delegate(input, "tflite", "TensorFlow Lite");
  builder.context().run_case.title = graph.title;
  builder.context().timing = graph.timing;
  delegate.context().run_case.title = "inside the delegate";
  const bool has_both = !std::ranges::all_of(graph.rows, is_inside_delegate);
  for (const TfLiteRow& row : graph.rows) {
    SummaryBuilder& owner = has_both && is_inside_delegate(row) ? delegate : builder;
    if (graph.is_by_type) {
      owner.add(profile::SiteKind::op, row.type,
                {.calls = row.calls, .self = row.time, .total = row.time});
      continue;
    }
    const Nanoseconds time = time_per_run(row, graph.run_time);
    const double calls =
        row.time > 0 ? static_cast<double>(time) / static_cast<double>(row.time) : row.calls;
    owner.add_node(row.name, row.type, "", {source_of(row.name)}, time, calls);
  }
  for (const Line* line : graph.damaged_rows) builder.skip(*line);
  if (graph.run_time) builder.state_total(*graph.run_time);
  warn_of_missing_rows(graph, builder.context());
  profiles.push_back(std::move(builder).finish());
  if (!delegate.is_empty()) profiles.push_back(std::move(delegate).finish());
}

Profiles read_tflite_log(Input& input) {
  Profiles profiles;
  for (const TfLiteGraph& graph : find_tflite_graphs(input)) add_graph(input, graph, profiles);
  return profiles;
}

Confidence recognize_tflite_log(Input& input) { return certain_if(has_tflite_table(input)); }

}  // namespace

Reader tflite_log_reader() { return {Form::text, recognize_tflite_log, read_tflite_log}; }

}  // namespace layerprof::import
