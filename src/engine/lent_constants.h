// Large constants that an engine may read only while it is being made.
#pragma once

#include <map>
#include <string_view>

#include "graph/graph.h"

namespace layerprof::engine {

// The engine packs a matrix straight from here, and so never holds a second copy of it.
using LentConstants = std::map<graph::TensorId, std::string_view>;

inline std::string_view bytes_of(const graph::Graph& graph, const LentConstants& lent,
                                 graph::TensorId id) {
  const auto found = lent.find(id);
  return found != lent.end() ? found->second : std::string_view(graph.tensors[id].data);
}

}  // namespace layerprof::engine
