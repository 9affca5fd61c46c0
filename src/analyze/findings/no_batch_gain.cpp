// A sweep in which an item costs the same however many are batched.
#include <fmt/format.h>

#include <algorithm>
#include <tuple>

#include "analyze/findings/evidence.h"
#include "analyze/findings/rules.h"
#include "platform/time_scale.h"

namespace layerprof::analyze {

std::optional<Finding> find_no_batch_gain(const Result& result, std::span<const Result> all) {
  constexpr double least_gain = 0.15;
  constexpr int64_t least_growth = 4;
  const auto without_batch = [](const Result& one) {
    std::vector<profile::Shape> shapes;
    for (profile::NamedShape input : one.context.run_case.inputs) {
      const auto axis = std::ranges::find(input.shape, one.context.run_case.batch);
      if (axis != input.shape.end()) input.shape.erase(axis);
      shapes.push_back(std::move(input.shape));
    }
    return std::tuple(shapes, one.context.subject, one.context.backend.name,
                      one.context.runtime.threads);
  };
  if (!result.ms_per_item()) return std::nullopt;
  const Result* largest = &result;
  double least_ms = *result.ms_per_item();
  double most_ms = least_ms;
  for (const Result& other : all) {
    if (!other.ms_per_item() || without_batch(other) != without_batch(result)) continue;
    // The finding belongs to the smallest batch.
    if (std::pair(other.context.run_case.batch, &other) <
        std::pair(result.context.run_case.batch, &result))
      return std::nullopt;
    if (other.context.run_case.batch > largest->context.run_case.batch) largest = &other;
    least_ms = std::min(least_ms, *other.ms_per_item());
    most_ms = std::max(most_ms, *other.ms_per_item());
  }
  if (*largest->context.run_case.batch / least_growth < *result.context.run_case.batch ||
      least_ms < (1 - least_gain) * *result.ms_per_item()) {
    return std::nullopt;
  }
  const bool is_saturated = !result.layers.empty() && result.layers.front().executed.roofline > 0.5;
  return Finding{
      .rows = {result.context.run_case.title, largest->context.run_case.title},
      .ms = largest->run_ms().value_or(0) - result.run_ms().value_or(0),
      .text = fmt::format(
          "An item costs {} to {} at every batch from {} to {}, so batching only adds latency. {}",
          format_time(least_ms), format_time(most_ms), *result.context.run_case.batch,
          *largest->context.run_case.batch,
          is_saturated
              ? "One item already fills this machine; serve them one by one."
              : "Either one item fills the device, or each is copied or looped over on its own.")};
}

}  // namespace layerprof::analyze
