// The operators that are a whole attention. Attention that is spelled out in basic operators is
// found later, by fuse_attention().
#pragma once

#include "graph/graph.h"

namespace layerprof::engine {

// For ONNX Runtime's own Attention, which has the weights of its queries, keys and values.
bool accepts_packed_attention(const graph::Graph& graph, const graph::Node& node);

// Whether the node's shapes, or the sizes that it reads, change with each token of a generation.
bool follows_cache(const graph::Node& node);

}  // namespace layerprof::engine
