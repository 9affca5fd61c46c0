// Finds the parts of a transformer in its graph, by what the nodes compute.
#pragma once

#include <vector>

#include "graph/graph.h"

namespace layerprof::graph {

struct TransformerParts {
  // By tensor: a weight, what is computed from weights alone, or a decoder's cache.
  std::vector<bool> is_streamed;
  // These are by node.
  std::vector<bool> copies_cache;
  std::vector<bool> makes_logits;
  std::vector<bool> is_in_attention;  // In attention that is spelt out as products and a softmax.
  std::vector<bool> unpacks_weights;
};

TransformerParts find_transformer_parts(const Graph& graph);

}  // namespace layerprof::graph
