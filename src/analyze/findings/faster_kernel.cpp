// Convolutions for which Winograd's algorithm needs far less arithmetic than the runtime's.
#include <fmt/format.h>

#include <algorithm>

#include "analyze/findings/evidence.h"
#include "analyze/findings/rules.h"

namespace layerprof::analyze {

std::optional<Finding> find_faster_kernel(const Result& result, std::span<const Result> all) {
  constexpr double least_share = 0.3;
  constexpr int64_t fewest_channels = 16;
  // On a smaller map, reading Winograd's larger weights cancels the gain.
  constexpr int64_t smallest_side = 10;
  // Another provider has kernels of its own, and another tool's profile does not say which it was.
  if (result.context.backend.kind != profile::Backend::Kind::ort_cpu || !result.profiled_ms ||
      !engine_to_try(result, all))
    return std::nullopt;
  Evidence convolutions;
  for (const NodeRow& node : result.nodes) {
    if ((node.op != "Conv" && node.op != "FusedConv") || node.input_shapes.size() < 2) continue;
    const profile::Shape& input = node.input_shapes[0];
    const profile::Shape& weight = node.input_shapes[1];
    if (input.size() != 4 || weight.size() != 4 || weight[2] != 3 || weight[3] != 3 ||
        weight[1] < fewest_channels || std::min(input[2], input[3]) < smallest_side) {
      continue;
    }
    // A stride of 2 would leave a quarter of this.
    const double unstrided = 2 * 9.0 * static_cast<double>(weight[0]) *
                             static_cast<double>(weight[1]) * static_cast<double>(input[0]) *
                             static_cast<double>(input[2]) * static_cast<double>(input[3]);
    if (node.executed.flops > 0.4 * unstrided * node.calls.value_or(1))
      convolutions.add(name_of(node), node.self_ms);
  }
  if (convolutions.rows.empty() || convolutions.ms < least_share * *result.profiled_ms)
    return std::nullopt;
  return convolutions.finding(fmt::format(
      "{} is 3x3 convolution, which has a faster algorithm here. Try: layerprof tune {}",
      time_and_share(convolutions.ms, *result.profiled_ms),
      result.context.is_demo ? "--demo" : result.context.subject));
}

}  // namespace layerprof::analyze
