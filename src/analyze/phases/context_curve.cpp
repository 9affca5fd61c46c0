#include "analyze/phases/context_curve.h"

#include <algorithm>

#include "analyze/leading_clock.h"
#include "analyze/tables/groups.h"
#include "analyze/timeline/span_costs.h"

namespace layerprof::analyze {
namespace {

ContextPoint point_of(const Result& result) {
  ContextPoint point{&result, *result.context.generation.context, leading_ms(result)};
  const GroupTree tree = group_layers(result);
  for (const Portion& portion : cut_into_portions(result, tree)) {
    point.portion_ms[name_of(tree, portion)] = portion.ms;
  }
  return point;
}

std::vector<std::string> name_portion_of_each_layer(const Result& result) {
  const GroupTree tree = group_layers(result);
  std::vector<std::string> by_row(tree.rows.size());
  for (const Portion& portion : cut_into_portions(result, tree))
    by_row[portion.row] = name_of(tree, portion);
  for (size_t row = 0; row < by_row.size(); ++row) {
    if (by_row[row].empty() && tree.rows[row].parent >= 0)
      by_row[row] = by_row[tree.rows[row].parent];
  }
  std::vector<std::string> by_layer;
  by_layer.reserve(tree.row_of_layer.size());
  for (const int row : tree.row_of_layer) by_layer.push_back(by_row[row]);
  return by_layer;
}

std::vector<ContextPoint> cut_into_stretches(const Result& result) {
  constexpr int64_t most_points = 8;
  const profile::Profile& profile = *result.recording;
  const std::vector<int64_t>& contexts = profile.context.generation.run_contexts;
  if (contexts.empty() || contexts.size() != profile.runs.size() || result.is_led_by_device()) {
    return {point_of(result)};
  }
  const Timeline timeline(profile);
  const Tally tally = tally_runs(profile, timeline);
  const SpanCosts costs(profile, timeline, tally);
  const std::vector<std::string> names = name_portion_of_each_layer(result);
  const auto [least, most] = std::ranges::minmax(contexts);
  const double width = (static_cast<double>(most) - static_cast<double>(least) + 1) / most_points;
  std::map<int64_t, std::pair<ContextPoint, double>> sums;  // Each with its number of runs.
  for (const KeptRun& run : tally.runs) {
    const auto place =
        std::ranges::lower_bound(profile.runs, run.window.start, {}, &profile::Run::start);
    const auto context = static_cast<double>(contexts[place - profile.runs.begin()]);
    auto& [sum, runs] = sums[static_cast<int64_t>((context - static_cast<double>(least)) / width)];
    ++runs;
    sum.context += context;
    sum.ms += in_ms(run.window.duration);
    for (const int32_t span : run.spans) {
      const profile::LayerId layer = timeline.owners[span].layer;
      if (layer != profile::no_layer) sum.portion_ms[names[layer]] += in_ms(costs.self(span));
    }
  }
  std::vector<ContextPoint> points;
  for (auto& [stretch, entry] : sums) {
    auto& [sum, runs] = entry;
    for (auto& [name, ms] : sum.portion_ms) ms /= runs;
    points.push_back({&result, sum.context / runs, sum.ms / runs, std::move(sum.portion_ms)});
  }
  return points;
}

}  // namespace

std::vector<ContextPoint> trace_context_curve(std::span<const Result* const> decodes) {
  std::vector<ContextPoint> points;
  for (const Result* const result : decodes) {
    if (!result->context.generation.context || !result->profiled_ms) continue;
    if (decodes.size() == 1 && result->recording) return cut_into_stretches(*result);
    points.push_back(point_of(*result));
  }
  std::ranges::stable_sort(points, {}, &ContextPoint::context);
  return points;
}

}  // namespace layerprof::analyze
