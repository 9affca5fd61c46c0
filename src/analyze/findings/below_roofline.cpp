// Arithmetic that runs far below what this machine can do.
#include <fmt/format.h>

#include <algorithm>

#include "analyze/findings/evidence.h"
#include "analyze/findings/rules.h"

namespace layerprof::analyze {

std::optional<Finding> find_below_roofline(const Result& result, std::span<const Result> all) {
  constexpr double most_roofline = 0.25;
  // In a shorter call, the profiler's cost weighs too much.
  constexpr double shortest_call_ms = 0.1;
  constexpr double least_share = 0.1;
  const std::optional<profile::Ceilings>& ceilings = result.context.hardware.ceilings;
  const bool is_noisy = result.context.has_warning(profile::WarningKind::noisy);
  if (!ceilings || !result.profiled_ms || is_noisy || result.runs_on_gpu()) return std::nullopt;
  // The table already shows what another back end does about the runtime's slow kernels.
  const auto is_engine = [](const Result& other) { return other.executor() == Executor::engine; };
  if (!is_engine(result) && std::ranges::any_of(all, is_engine)) return std::nullopt;
  // Below this many operations a byte, a node is limited by memory and not by arithmetic.
  const double ridge = ceilings->gflops / ceilings->bandwidths.back().gbytes_per_s;
  Evidence slow;
  double least_ms = 0;
  const auto consider = [&](const std::string& name, const Throughput& work, Figure ms,
                            Figure calls) {
    if (!work.roofline || !work.bytes || *work.roofline > most_roofline ||
        work.flops < ridge * *work.bytes || ms < shortest_call_ms * calls.value_or(1)) {
      return;
    }
    slow.add(name, ms);
    least_ms += *work.roofline * ms.value_or(0);
  };
  for (const NodeRow& node : result.nodes) {
    consider(name_of(node), node.executed, node.self_ms, node.calls);
  }
  // A recording with no warm-up may be of a first run, which is slow for other reasons.
  for (const LayerOpRow& row : result.layer_ops) {
    if (!result.wall_ms) break;
    const std::string& path = result.layers[row.layer].path;
    consider((path.empty() ? row.op.name : path) + (row.is_backward ? " (backward)" : ""),
             row.op.executed, row.op.total_ms, row.op.calls);
  }
  if (slow.rows.empty() || slow.ms < least_share * *result.profiled_ms) return std::nullopt;
  return slow.finding(fmt::format(
      "{} goes to {}, at {:.0f}% of the speed that this machine allows. The runtime has no good "
      "kernel for the shape or type; try channel counts that are multiples of 16, float32, {}or "
      "another back end.",
      time_and_share(slow.ms, *result.profiled_ms), slow.names(), 100 * least_ms / slow.ms,
      result.layer_ops.empty() ? "" : "channels_last, a larger batch "));
}

}  // namespace layerprof::analyze
