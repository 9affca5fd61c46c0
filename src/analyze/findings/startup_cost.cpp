// Calls that are long only because they came first: the start of a context, a compilation.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "analyze/findings/evidence.h"
#include "analyze/findings/rules.h"
#include "platform/text.h"
#include "platform/time_scale.h"

namespace layerprof::analyze {
namespace {

constexpr double least_ms = 100;
constexpr double least_startup_share = 0.2;  // Of the API's time.

// Uses the start-up times that `layerprof cuda` recorded, if there are any.
std::optional<Finding> from_records(const Result& result, double api_ms) {
  Evidence causes;
  std::vector<std::string> parts;
  for (const LayerRow& layer : result.layers) {
    if (layer.parent < 0 || !is_startup(result.layers[layer.parent].role)) continue;
    causes.add(layer.path, layer.total_ms);
    parts.push_back(fmt::format("{} {}",
                                layer.path.substr(result.layers[layer.parent].path.size() + 1),
                                format_time(layer.total_ms.value_or(0))));
  }
  if (causes.ms < std::max(least_ms, least_startup_share * api_ms)) return std::nullopt;
  return causes.finding(fmt::format(
      "{} is start-up ({}), which is paid once. Keep the process alive; to leave it out of the "
      "profile, call cudaProfilerStart after a warm-up and give --profile-from-start off.",
      format_time(causes.ms), fmt::join(parts, ", ")));
}

}  // namespace

std::optional<Finding> find_startup_cost(const Result& result, std::span<const Result>) {
  constexpr double least_ratio = 50;  // To the mean of its other calls.
  double api_ms = 0;
  for (const CallRow& call : result.api) api_ms += call.total_ms.value_or(0);
  if (std::optional<Finding> recorded = from_records(result, api_ms)) return recorded;

  Evidence calls;
  for (const CallRow& call : result.api) {
    // A wait is as long as the work before it, and so is a copy.
    if (is_wait(call) || contains(call.name, "Memcpy") || call.max_ms.value_or(0) < least_ms)
      continue;
    const double others =
        (call.total_ms.value_or(0) - *call.max_ms) / std::max(call.calls.value_or(1) - 1, 1.0);
    // A launch blocks while the queue is full, and the GPU is then hard at work.
    const bool is_backed_up = contains(call.name, "Launch") &&
                              2 * result.device.busy_ms.value_or(0) > result.device.span_ms;
    if (*call.max_ms >= least_ratio * others && !is_backed_up) calls.add(call.name, call.max_ms);
  }
  if (calls.ms > least_startup_share * api_ms) {
    return calls.finding(
        fmt::format("{} of the API's time is a single call of {}. That is start-up, such as making "
                    "the context or loading kernels, and is paid once. Warm up before you profile, "
                    "and keep the "
                    "process alive.",
                    time_and_share(calls.ms, api_ms), calls.names()));
  }

  const double first_ms =
      static_cast<double>(result.context.timing.first_run_time.value_or(0)) / nanoseconds_per_ms;
  const double warm_ms = result.run_ms().value_or(first_ms);
  if (first_ms < 5 * warm_ms || first_ms - warm_ms < least_ms) return std::nullopt;
  return Finding{
      .ms = first_ms - warm_ms,
      .text = fmt::format("The first run takes {}, and a warm one {}. Run the model once at "
                          "each shape before it serves requests.",
                          format_time(first_ms), format_time(warm_ms))};
}

}  // namespace layerprof::analyze
