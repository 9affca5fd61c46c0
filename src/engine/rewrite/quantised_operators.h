// Models in the QOperator form, whose nodes take bytes and give bytes. Each such node means the
// same as a float operator between DequantizeLinear and QuantizeLinear nodes, which the engine
// runs.
#pragma once

#include <span>
#include <vector>

#include "engine/lent_constants.h"
#include "graph/graph.h"

namespace layerprof::engine {

struct ExpandedGraph {
  graph::Graph graph;                  // The given tensors keep their ids.
  std::vector<graph::NodeId> origins;  // For each of its nodes, the given one that it comes from.
};

// The given nodes that these come from, in order and each once.
std::vector<graph::NodeId> origins_of(std::span<const graph::NodeId> nodes,
                                      std::span<const graph::NodeId> origins);

// Constants that have no data, here or in `lent`, give new ones that have none.
ExpandedGraph expand_quantised_operators(const graph::Graph& given, const LentConstants& lent = {});

}  // namespace layerprof::engine
