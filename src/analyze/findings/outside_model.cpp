// A run of ONNX Runtime that spends much of its time in no node at all.
#include <fmt/format.h>

#include <algorithm>

#include "analyze/findings/evidence.h"
#include "analyze/findings/rules.h"
#include "analyze/tables/node_table.h"

namespace layerprof::analyze {

std::optional<Finding> find_outside_model(const Result& result, std::span<const Result>) {
  constexpr double least_share = 0.25;
  constexpr double least_ms = 0.5;
  // The runtime's profiler works between the nodes. Where its cost was not measured, this is a
  // generous allowance for it.
  constexpr double profiler_ms_per_node = 0.02;
  if (result.executor() == Executor::other || result.nodes.empty() || !result.profiled_ms ||
      result.is_led_by_device() || result.context.has_warning(profile::WarningKind::events_lost)) {
    return std::nullopt;
  }
  double calls = 0;
  for (const NodeRow& node : result.nodes) calls += node.calls.value_or(0);
  const double outside_ms = time_outside_nodes(result).value_or(0);
  const double profiler_ms = result.wall_ms
                                 ? std::max(*result.profiled_ms - result.wall_ms->mean, 0.0)
                                 : profiler_ms_per_node * calls;
  if (outside_ms - profiler_ms < std::max(least_share * *result.profiled_ms, least_ms)) {
    return std::nullopt;
  }
  return Finding{
      .ms = outside_ms,
      .text = fmt::format(
          "{} of a run is outside all nodes. A provider for a GPU or another device only queues "
          "work in a node, and the runtime then waits for it and copies inputs and outputs; time "
          "the device with its own profiler, and try I/O binding. On the CPU, look for large "
          "inputs or outputs that are allocated or copied in each run.",
          time_and_share(outside_ms, *result.profiled_ms))};
}

}  // namespace layerprof::analyze
