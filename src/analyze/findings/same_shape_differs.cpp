// Nodes that do the same work and take very different times.
#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <tuple>

#include "analyze/findings/evidence.h"
#include "analyze/findings/rules.h"

namespace layerprof::analyze {

std::optional<Finding> find_same_shape_differs(const Result& result, std::span<const Result>) {
  constexpr double least_ratio = 1.5;
  constexpr double least_share = 0.05;
  if (result.runs_on_gpu()) return std::nullopt;  // Denormal numbers do not slow a GPU.
  using Key = std::tuple<std::string_view, std::vector<profile::Shape>, Figure, Figure, Figure>;
  std::map<Key, std::vector<const NodeRow*>> twins;
  for (const NodeRow& node : result.nodes) {
    if (node.input_shapes.empty() || !(node.executed.flops > 0.0) || !node.stddev_ms ||
        !node.self_ms)
      continue;
    twins[{node.op, node.input_shapes, node.executed.flops, node.executed.bytes, node.calls}]
        .push_back(&node);
  }
  Evidence excess;
  for (const auto& [key, nodes] : twins) {
    const NodeRow& fastest = *std::ranges::min(nodes, {}, &NodeRow::self_ms);
    for (const NodeRow* node : nodes) {
      // It must be slower in nearly every run, and not have been unlucky in one.
      if (*node->self_ms - 2 * *node->stddev_ms < least_ratio * *fastest.self_ms) continue;
      excess.add(name_of(*node), *node->self_ms - *fastest.self_ms);
    }
  }
  if (excess.rows.empty() || result.runs < 5 ||
      excess.ms < least_share * result.profiled_ms.value_or(0))
    return std::nullopt;
  return excess.finding(
      fmt::format("{} is lost because {} ran far slower than other nodes of the same operator and "
                  "shapes. Denormal numbers in weights or activations are the usual cause; try "
                  "--session-option session.set_denormal_as_zero=1.",
                  time_and_share(excess.ms, *result.profiled_ms), excess.names()));
}

}  // namespace layerprof::analyze
