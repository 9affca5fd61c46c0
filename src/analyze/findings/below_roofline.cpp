// Arithmetic that runs far below what this machine can do.
#include <fmt/format.h>

#include <algorithm>

#include "analyze/findings/evidence.h"
#include "analyze/findings/rules.h"

namespace layerprof::analyze {

std::optional<Finding> find_below_roofline(const Result& result, std::span<const Result>) {
  constexpr double most_roofline = 0.25;
  constexpr double shortest_call_ms =
      0.1;  // In a shorter call, the profiler's cost weighs too much.
  constexpr double least_share = 0.1;
  const std::optional<profile::Ceilings>& ceilings = result.context.ceilings;
  const bool is_noisy =
      std::ranges::count(result.context.warnings, "noisy", &profile::Warning::kind) > 0;
  if (!ceilings || !result.profiled_ms || is_noisy) return std::nullopt;
  // Below this many operations a byte, a node may be waiting for main memory, and rightly so.
  const double ridge = ceilings->gflops / ceilings->bandwidths.back().gbytes_per_s;
  Evidence slow;
  double least_ms = 0;
  for (const NodeRow& node : result.nodes) {
    const Throughput& work = node.executed;
    if (!work.roofline || !work.bytes || *work.roofline > most_roofline ||
        work.flops < ridge * *work.bytes ||
        node.self_ms < shortest_call_ms * node.calls.value_or(1)) {
      continue;
    }
    slow.add(node.layer > "" ? *node.layer : node.name, node.self_ms);
    least_ms += *work.roofline * node.self_ms.value_or(0);
  }
  if (slow.rows.empty() || slow.ms < least_share * *result.profiled_ms) return std::nullopt;
  return slow.finding(fmt::format(
      "{} goes to {}, at {:.0f}% of the speed that this machine allows. The runtime has no good "
      "kernel "
      "for the shape or type; try channel counts that are multiples of 16, float32, or another "
      "back end.",
      time_and_share(slow.ms, *result.profiled_ms), slow.names(), 100 * least_ms / slow.ms));
}

}  // namespace layerprof::analyze
