#include "analyze/compare/backend_changes.h"

#include <cmath>
#include <map>

#include "analyze/tables/device_tables.h"

namespace layerprof::analyze {
namespace {

void set_ratio(Change& change, const measure::Ratio& ratio) {
  change.ratio = ratio.value;
  change.ratio_low = ratio.low;
  change.ratio_high = ratio.high;
  change.verdict = verdict_on(ratio);
}

// The standard error of the layer's mean time, as a share of it.
Figure relative_error(const Result& result, const LayerRow& layer) {
  if (!layer.stddev_ms) return std::nullopt;
  const auto kept = static_cast<double>(result.runs.value_or(1) - result.dropped_runs);
  return *layer.stddev_ms / *layer.total_ms / std::sqrt(kept);
}

// A layer that took no time on one side was fused away there, or inserted on the other.
Change compare_layer(const Result& before, const LayerRow* old_layer, const Result& after,
                     const LayerRow* new_layer) {
  Change change{.path = (old_layer != nullptr ? old_layer : new_layer)->path};
  if (old_layer != nullptr) change.before_ms = old_layer->total_ms;
  if (new_layer != nullptr) change.after_ms = new_layer->total_ms;
  if (old_layer == nullptr || new_layer == nullptr) {
    change.verdict = old_layer == nullptr ? "added" : "removed";
    return change;
  }
  measure::Ratio ratio{.value = *change.after_ms / *change.before_ms};
  const Figure old_error = relative_error(before, *old_layer);
  const Figure new_error = relative_error(after, *new_layer);
  if (old_error && new_error) {
    const double margin = std::exp(1.96 * std::hypot(*old_error, *new_error));
    ratio.low = ratio.value / margin;
    ratio.high = ratio.value * margin;
  }
  set_ratio(change, ratio);
  return change;
}

std::vector<Change> compare_layers(const Result& before, const Result& after) {
  const auto took_time = [](const LayerRow& layer) {
    return layer.parent >= 0 && layer.total_ms > 0.0;
  };
  std::map<std::string_view, const LayerRow*> unmatched;
  for (const LayerRow& layer : after.layers) {
    if (took_time(layer)) unmatched[layer.path] = &layer;
  }
  std::vector<Change> changes;
  for (const LayerRow& layer : before.layers) {
    if (!took_time(layer)) continue;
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

std::string verdict_on(const measure::Ratio& ratio) {
  constexpr double least_change = 0.01;
  if (ratio.high.value_or(1) < 1 - least_change) return "faster";
  return ratio.low.value_or(1) > 1 + least_change ? "slower" : "same";
}

std::vector<Change> compare_backends(std::span<const profile::Profile> profiles,
                                     std::span<const Result> results) {
  std::vector<Change> changes;
  for (int after = 0; after < std::ssize(profiles); ++after) {
    const int64_t distance = profiles[after].context.baseline_distance.value_or(0);
    if (distance < 1 || distance > after) continue;
    const auto before = static_cast<int>(after - distance);
    const std::optional<measure::Ratio> ratio = whole_run_ratio(profiles[before], profiles[after]);
    if (!ratio) continue;

    std::vector<Change> found =
        compare_layers(by_device_clock(results[before]), by_device_clock(results[after]));
    Change whole{.before_ms = results[before].wall_ms->mean,
                 .after_ms = results[after].wall_ms->mean};
    set_ratio(whole, *ratio);
    found.insert(found.begin(), whole);
    for (Change& change : found) {
      change.before_result = before;
      change.after_result = after;
      changes.push_back(std::move(change));
    }
  }
  return changes;
}

}  // namespace layerprof::analyze
