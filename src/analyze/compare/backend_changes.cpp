#include "analyze/compare/backend_changes.h"

#include <cmath>
#include <map>

#include "analyze/leading_clock.h"

namespace layerprof::analyze {
namespace {

void set_ratio(Change& change, const measure::Ratio& ratio) {
  change.ratio = ratio.value;
  change.ratio_low = ratio.low;
  change.ratio_high = ratio.high;
  change.verdict = verdict_on(ratio);
}

// The standard error of a mean time, as a share of it.
Figure relative_error(const Result& result, const RowTime& time) {
  if (!time.stddev_ms) return std::nullopt;
  const auto kept = static_cast<double>(result.runs.value_or(1) - result.dropped_runs);
  return *time.stddev_ms / *time.mean_ms / std::sqrt(kept);
}

// A layer that took no time on one side was fused away there, or inserted on the other.
Change compare_layer(const Result& before, const LayerRow* old_layer, const Result& after,
                     const LayerRow* new_layer) {
  const RowTime old_time =
      old_layer != nullptr ? LeadingClock(before).total(*old_layer) : RowTime();
  const RowTime new_time = new_layer != nullptr ? LeadingClock(after).total(*new_layer) : RowTime();
  Change change{.path = (old_layer != nullptr ? old_layer : new_layer)->path,
                .before_ms = old_time.mean_ms,
                .after_ms = new_time.mean_ms};
  if (old_layer == nullptr || new_layer == nullptr) {
    change.verdict = old_layer == nullptr ? Verdict::added : Verdict::removed;
    return change;
  }
  measure::Ratio ratio{.value = *change.after_ms / *change.before_ms};
  const Figure old_error = relative_error(before, old_time);
  const Figure new_error = relative_error(after, new_time);
  if (old_error && new_error) {
    const double margin = std::exp(1.96 * std::hypot(*old_error, *new_error));
    ratio.low = ratio.value / margin;
    ratio.high = ratio.value * margin;
  }
  set_ratio(change, ratio);
  return change;
}

bool took_time(const Result& result, const LayerRow& layer) {
  return layer.parent >= 0 && LeadingClock(result).total(layer).mean_ms > 0.0;
}

std::vector<Change> compare_layers(const Result& before, const Result& after) {
  std::map<std::string_view, const LayerRow*> unmatched;
  for (const LayerRow& layer : after.layers) {
    if (took_time(after, layer)) unmatched[layer.path] = &layer;
  }
  std::vector<Change> changes;
  for (const LayerRow& layer : before.layers) {
    if (!took_time(before, layer)) continue;
    const auto match = unmatched.extract(layer.path);
    changes.push_back(compare_layer(before, &layer, after, match ? match.mapped() : nullptr));
  }
  for (const LayerRow& layer : after.layers) {
    if (unmatched.contains(layer.path))
      changes.push_back(compare_layer(before, nullptr, after, &layer));
  }
  return changes;
}

}  // namespace

std::optional<measure::Ratio> whole_run_ratio(const profile::Profile& before,
                                              const profile::Profile& after) {
  if (before.plain_run_times.empty() ||
      before.plain_run_times.size() != after.plain_run_times.size()) {
    return std::nullopt;
  }
  const auto as_doubles = [](const std::vector<profile::Nanoseconds>& times) {
    return std::vector<double>(times.begin(), times.end());
  };
  return measure::paired_ratio(as_doubles(after.plain_run_times),
                               as_doubles(before.plain_run_times));
}

Verdict verdict_on(const measure::Ratio& ratio) {
  constexpr double least_change = 0.01;
  if (ratio.high.value_or(1) < 1 - least_change) return Verdict::faster;
  return ratio.low.value_or(1) > 1 + least_change ? Verdict::slower : Verdict::same;
}

void add_backend_changes(int before, int after, const measure::Ratio& whole_ratio, Report& report) {
  std::vector<Change> changes = compare_layers(report.results[before], report.results[after]);
  Change whole{.before_ms = report.results[before].wall_ms->mean,
               .after_ms = report.results[after].wall_ms->mean,
               .is_whole_run = true};
  set_ratio(whole, whole_ratio);
  changes.insert(changes.begin(), whole);
  for (Change& change : changes) {
    change.before_result = before;
    change.after_result = after;
    report.changes.push_back(std::move(change));
  }
}

}  // namespace layerprof::analyze
