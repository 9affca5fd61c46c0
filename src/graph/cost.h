// What running a node, or several as one, has to cost in arithmetic, traffic and memory.
#pragma once

#include <optional>
#include <span>

#include "graph/graph.h"

namespace layerprof::graph {

struct Cost {
  std::optional<double> flops;
  std::optional<double> bytes;  // Read and written, weights included.
  double streamed_bytes = 0;    // The part of them that is read from the tensors so marked.
};

// The cost of `nodes` run as one kernel: a tensor that passes between them is never in memory.
// `is_streamed` is by tensor, and may be empty.
Cost fused_cost(const Graph& graph, std::span<const NodeId> nodes,
                const std::vector<bool>& is_streamed = {});

// Memory that no way of running the graph can do without: its inputs, and the largest tensor that
// it computes. Tensors of unknown shape count for nothing.
double least_memory_bytes(const Graph& graph);

// Of all its constants.
double weight_bytes(const Graph& graph);

}  // namespace layerprof::graph
