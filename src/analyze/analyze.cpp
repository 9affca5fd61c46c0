#include "analyze/analyze.h"

#include "analyze/backend_changes.h"
#include "analyze/layer_table.h"
#include "analyze/node_table.h"
#include "analyze/tally.h"
#include "analyze/warnings.h"

namespace layerprof::analyze {
namespace {

measure::Summary summarize_in_ms(const std::vector<profile::Nanoseconds>& times) {
  std::vector<double> milliseconds;
  milliseconds.reserve(times.size());
  for (const profile::Nanoseconds time : times) {
    milliseconds.push_back(static_cast<double>(time) / nanoseconds_per_ms);
  }
  return measure::summarize(milliseconds);
}

}  // namespace

std::string Result::label() const {
  return context.variant.empty() ? context.subject : context.subject + " " + context.variant;
}

Figure Result::ms_per_item() const {
  if (!wall_ms || context.batch.value_or(0) < 1) return std::nullopt;
  return wall_ms->mean / static_cast<double>(*context.batch);
}

Result analyze_profile(const profile::Profile& profile) {
  Result result{.context = profile.context};
  if (!profile.plain_run_times.empty()) {
    result.wall_ms = summarize_in_ms(profile.plain_run_times);
    result.runs = std::ssize(profile.plain_run_times);
  }
  if (!profile.runs.empty()) {
    const Tally tally = tally_runs(profile);
    result.runs = std::ssize(profile.runs);
    result.dropped_runs = tally.dropped_runs;
    result.profiled_ms = tally.run_ms.mean();
    result.profiled_stddev_ms = tally.run_ms.stddev();
    result.unattributed_ms = tally.unattributed_ms.mean();
    result.unattributed_stddev_ms = tally.unattributed_ms.stddev();
    result.layers = make_layer_table(profile, tally);
    result.nodes = make_node_table(profile, tally);
    result.ops = make_op_table(profile, tally);
    if (result.wall_ms) result.overhead = *result.profiled_ms / result.wall_ms->mean - 1;
  }
  add_warnings(result);
  return result;
}

Report analyze_profiles(std::span<const profile::Profile> profiles) {
  Report report;
  for (const profile::Profile& profile : profiles) {
    report.results.push_back(analyze_profile(profile));
  }
  report.changes = compare_backends(profiles, report.results);
  return report;
}

}  // namespace layerprof::analyze
