#include "analyze/analyze.h"

#include <algorithm>

#include "analyze/compare/backend_changes.h"
#include "analyze/tables/device_tables.h"
#include "analyze/findings/findings.h"
#include "analyze/tables/layer_table.h"
#include "analyze/tables/node_table.h"
#include "analyze/tables/operator_tables.h"
#include "analyze/provenance.h"
#include "analyze/tables/summary_tables.h"
#include "analyze/timeline/tally.h"
#include "analyze/warnings.h"
#include "platform/text.h"

namespace layerprof::analyze {
namespace {

measure::Summary summarize_in_ms(const std::vector<profile::Nanoseconds>& times) {
  std::vector<double> milliseconds;
  milliseconds.reserve(times.size());
  for (const profile::Nanoseconds time : times) {
    milliseconds.push_back(in_ms(time));
  }
  return measure::summarize(milliseconds);
}

void add_timeline_tables(const profile::Profile& profile, Result& result) {
  const Timeline timeline(profile);
  const Tally tally = tally_runs(profile, timeline);
  result.runs = std::max<int64_t>(std::ssize(profile.runs), 1);
  result.dropped_runs = tally.dropped_runs;
  result.profiled_ms = tally.run_ms.mean();
  result.profiled_stddev_ms = tally.run_ms.stddev();
  result.unattributed_ms = tally.unattributed_ms.mean();
  result.unattributed_stddev_ms = tally.unattributed_ms.stddev();
  const SpanCosts costs(profile, timeline, tally);
  result.layers = make_layer_table(profile, timeline, tally, costs);
  result.nodes = make_node_table(profile, tally);
  if (provenance_of(profile.context).has_operators) {
    // The operators inside a compiled kernel are its work, and no nodes of their own.
    for (NodeRow& node : result.nodes) node.self_ms = node.total_ms;
  }
  add_operator_tables(profile, timeline, tally, costs, result);
  add_device_tables(profile, timeline, tally, result);
}

}  // namespace

std::string Result::label() const {
  return context.variant.empty() ? context.subject : context.subject + " " + context.variant;
}

Figure Result::run_ms() const { return wall_ms ? wall_ms->mean : profiled_ms; }

Figure Result::ms_per_item() const {
  if (!run_ms() || context.batch.value_or(0) < 1) return std::nullopt;
  return *run_ms() / static_cast<double>(*context.batch);
}

bool Result::has_named_layers() const {
  return std::ranges::any_of(layers, [](const LayerRow& layer) {
    return !layer.path.empty() && !(layer.path.starts_with('(') && contains(layer.path, ")"));
  });
}

bool Result::is_waiting_for_device() const {
  return device.busy_ms && provenance_of(context).executor == Executor::engine;
}

Result analyze_profile(const profile::Profile& profile) {
  Result result{.context = profile.context, .is_device_clock = profile.context.is_device_clock};
  if (!profile.plain_run_times.empty()) {
    result.wall_ms = summarize_in_ms(profile.plain_run_times);
    result.runs = std::ssize(profile.plain_run_times);
  }
  if (!profile.summary_rows.empty()) {
    add_summary_tables(profile, result);
  } else if (!profile.runs.empty() || !profile.spans.empty()) {
    add_timeline_tables(profile, result);
  }
  if (result.wall_ms && result.profiled_ms) {
    result.overhead = *result.profiled_ms / result.wall_ms->mean - 1;
  }
  add_warnings(result);
  return result;
}

void add_results(std::span<const profile::Profile> profiles, Report& report) {
  const auto first = static_cast<int>(report.results.size());
  for (const profile::Profile& profile : profiles) {
    report.results.push_back(analyze_profile(profile));
  }
  for (Change& change : compare_backends(profiles, std::span(report.results).subspan(first))) {
    change.before_result = first + change.before_result.value_or(0);
    change.after_result = first + change.after_result.value_or(0);
    report.changes.push_back(std::move(change));
  }
}

Report analyze_profiles(std::span<const profile::Profile> profiles) {
  Report report;
  add_results(profiles, report);
  add_findings(report.results);
  return report;
}

}  // namespace layerprof::analyze
