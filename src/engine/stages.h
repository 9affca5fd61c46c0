// Divides the nodes that the engine can run into stages. No path leaves a stage and comes back to
// it, so the nodes of one stage can be replaced by a single node.
#pragma once

#include <vector>

#include "graph/graph.h"

namespace layerprof::engine {

// The stage of each node that is `runnable`. Some more nodes may have to be left to the runtime.
std::vector<int> find_stages(const graph::Graph& graph, std::vector<bool>& runnable);

// For each node, the root of its connected component within its stage.
std::vector<graph::NodeId> find_components(const graph::Graph& graph,
                                           const std::vector<bool>& runnable,
                                           const std::vector<int>& stages);

inline graph::NodeId producer_of(const graph::Graph& graph, graph::TensorId id) {
  return id == graph::no_tensor ? graph::no_node : graph.tensors[id].producer;
}

}  // namespace layerprof::engine
