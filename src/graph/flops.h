// The arithmetic that a node stands for. docs/measurement.md gives the conventions.
#pragma once

#include <optional>

#include "graph/graph.h"

namespace layerprof::graph {

// Operations in one call, a multiply-add counting as two. Nothing if the operator, or a shape
// that the count needs, is unknown.
std::optional<double> count_flops(const Graph& graph, const Node& node);

}  // namespace layerprof::graph
