// Decides which nodes the engine takes. Shapes may be symbolic, so the rules cannot rely on them.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "engine/step_kinds.h"
#include "graph/graph.h"

namespace layerprof::engine {

enum class ClaimRule {
  worthwhile,  // Only subgraphs that gain more than it costs to convert their inputs and outputs.
  everything,  // Each node that the engine can run; for testing operators on their own.
};

// CUTLASS keeps a bit for each row and each column of a window.
inline constexpr int64_t longest_gpu_window = 32;

// The groups that the engine takes, each in the graph's order. No path leaves a group and comes
// back to it, so a group can replace its nodes. Constants of up to `small_constant_elements` must
// have their data.
std::vector<std::vector<graph::NodeId>> find_groups(const graph::Graph& given, ClaimRule rule,
                                                    DeviceKind device = DeviceKind::cpu);

inline constexpr int64_t small_constant_elements = 64;
// If more groups are worthwhile, those with the most work are taken. This limit keeps the time to
// load a model linear in its size.
inline constexpr size_t most_groups = 256;

// Whether the engine can run it and some versions of the runtime cannot.
bool is_beyond_some_runtimes(const graph::Node& node);

// Names a group in a plan. It does not depend on the order of `nodes`.
std::string group_key(const graph::Graph& graph, std::span<const graph::NodeId> nodes);
// The same for a graph that is one whole group.
std::string group_key(const graph::Graph& group);

}  // namespace layerprof::engine
