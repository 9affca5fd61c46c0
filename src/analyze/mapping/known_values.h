// What a runtime's optimiser can know of a graph's tensors before any input arrives.
#pragma once

#include <vector>

#include "graph/graph.h"

namespace layerprof::analyze {

// For each tensor, the first that is sure to hold the same value. A runtime computes only one.
std::vector<graph::TensorId> find_equal_tensors(const graph::Graph& graph);

// For each tensor, whether it follows from constants and shapes alone. A runtime may fold it away.
std::vector<bool> find_static_tensors(const graph::Graph& graph);

}  // namespace layerprof::analyze
