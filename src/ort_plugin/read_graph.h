// Converts ONNX Runtime's graph to ours.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "graph/graph.h"
#include "ort_plugin/runtime.h"
#include "ort_plugin/stored_weights.h"

namespace layerprof::ort_plugin {

struct RuntimeGraph {
  graph::Graph graph;
  std::vector<const OrtNode*> nodes;  // The runtime's own, by our ids.
};

struct LargeConstant {
  graph::TensorId id = graph::no_tensor;
  std::string_view bytes;  // The runtime's own. They are freed once all groups are compiled.
  std::optional<ExternalPlace> external;
};

struct GroupGraph {
  graph::Graph graph;  // It has the data of small constants only.
  std::vector<LargeConstant> large_constants;
};

// For deciding what to claim: only small constants get their data. What a node's bodies read from
// outside is listed among the node's inputs.
RuntimeGraph read_outline(const Runtime& runtime, const OrtGraph* source);

// The values of a node's input, which must be a constant of signed bytes.
std::span<const int8_t> read_bytes(const Runtime& runtime, const OrtNode* node, size_t input);

// A claimed group with all its constants, and the inputs and outputs of the node that replaces it.
GroupGraph read_group(const Runtime& runtime, const OrtGraph* source, const OrtNode* fused_node);

}  // namespace layerprof::ort_plugin
