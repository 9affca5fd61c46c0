// Prepares a graph for the processor, in the ways that do not depend on shapes.
//
// Exporters spell one operation, such as GELU, as many nodes. Recognising it once, when a model is
// loaded, spares each new shape that work. Nodes keep their ids: the last node of a pattern becomes
// the whole operation, and the others become its parts, which do nothing.
#pragma once

#include <span>
#include <string_view>

#include "graph/graph.h"

namespace layerprof::engine {

// The domain of the nodes that rewriting makes.
inline constexpr std::string_view own_domain = "layerprof";

// It reads only small constants. Without `fuses`, it does no more than the operators need to run.
void rewrite(graph::Graph& graph, bool fuses);

bool is_part(const graph::Node& node);

// The ids of a node's parts, in order.
std::span<const int64_t> parts_of(const graph::Node& node);

}  // namespace layerprof::engine
