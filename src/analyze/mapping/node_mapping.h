// Maps each node that a runtime executes to the nodes of the model that it replaced.
#pragma once

#include <vector>

#include "graph/graph.h"

namespace layerprof::analyze {

// For each node of `executed`, its sources in the model's order. A node with none was inserted by
// the runtime if it is a conversion, and could not be mapped otherwise.
//
// Tensors that kept their names tie the two graphs together, and the graphs' structure decides the
// rest. The names of nodes often mislead, so they only break ties. Usually several sources make one
// executed node; where the runtime expands an operator, several executed nodes list the same
// source.
std::vector<std::vector<graph::NodeId>> map_nodes(const graph::Graph& model,
                                                  const graph::Graph& executed);

}  // namespace layerprof::analyze
