#include "analyze/ranks.h"

#include <algorithm>
#include <set>

namespace layerprof::analyze {

std::optional<RankTime> rank_time(const Result& result) {
  if (!result.context.rank) return std::nullopt;
  if (const DeviceTime& device = result.device; device.computation_ms) {
    return RankTime{.is_on_gpu = true,
                    .whole_ms = *device.span_ms,
                    .computation_ms = *device.computation_ms,
                    .communication_ms = device.exposed_communication_ms.value_or(0),
                    .idle_ms = *device.span_ms - *device.busy_ms};
  }
  // Ranks wait for each other, so their runs are equally long, and only the waiting differs.
  const auto layer =
      std::ranges::find(result.layers, profile::LayerRole::communication, &LayerRow::role);
  if (layer == result.layers.end() || !result.profiled_ms || result.runs_on_gpu()) {
    return std::nullopt;
  }
  const double communication_ms = layer->total_ms.value_or(0) + layer->backward_ms.value_or(0);
  return RankTime{.whole_ms = *result.profiled_ms,
                  .computation_ms = *result.profiled_ms - communication_ms,
                  .communication_ms = communication_ms};
}

const Result* find_straggler(std::span<const Result> results) {
  std::set<int64_t> ranks;
  const Result* straggler = nullptr;
  double longest_ms = 0;
  for (const Result& result : results) {
    const std::optional<RankTime> time = rank_time(result);
    if (!time) continue;
    if (!ranks.insert(*result.context.rank).second) return nullptr;  // They are not of one job.
    if (straggler != nullptr && time->computation_ms <= longest_ms) continue;
    straggler = &result;
    longest_ms = time->computation_ms;
  }
  return ranks.size() > 1 ? straggler : nullptr;
}

}  // namespace layerprof::analyze
