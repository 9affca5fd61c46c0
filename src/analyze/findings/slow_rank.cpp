// The rank that the others wait for.
#include <fmt/format.h>

#include "analyze/findings/rules.h"
#include "analyze/ranks.h"
#include "platform/time_scale.h"

namespace layerprof::analyze {

std::optional<Finding> find_slow_rank(const Result& result, std::span<const Result> all) {
  constexpr double least_excess = 0.1;
  const std::optional<RankTime> time = rank_time(result);
  if (!time || find_straggler(all) != &result) return std::nullopt;
  std::vector<double> others;
  for (const Result& other : all) {
    const std::optional<RankTime> other_time = rank_time(other);
    if (other_time && &other != &result) others.push_back(other_time->computation_ms);
  }
  const double usual_ms = measure::median(others);
  const double excess_ms = time->computation_ms - usual_ms;
  if (excess_ms <= least_excess * usual_ms) return std::nullopt;
  return Finding{
      .rows = {fmt::format("rank {}", *result.context.rank)},
      .ms = excess_ms,
      .text = fmt::format(
          "Rank {} computes for {}, and the others for {}; they wait for it in every "
          "collective. Check that its share of the data and the model is even, and that {}.",
          *result.context.rank, format_time(time->computation_ms), format_time(usual_ms),
          time->is_on_gpu ? "its GPU is not throttled" : "it has its cores to itself")};
}

}  // namespace layerprof::analyze
