// What ONNX Runtime's optimisers do to single nodes: which they rename, replace, absorb and insert.
#pragma once

#include <string>
#include <string_view>
#include <unordered_map>

#include "graph/graph.h"

namespace layerprof::analyze {

// Operators that the runtime adds to change a tensor's layout, type or place.
bool is_conversion(std::string_view op);

bool is_activation(std::string_view op);

// Operators that can vanish into the node before or after them.
bool is_absorbable(std::string_view op);

// Whether the runtime may turn a node of `model_op` into one of `executed_op`.
bool can_become(std::string_view model_op, std::string_view executed_op);

// Whether the two agree in all that the runtime leaves as it is: window, strides, permutation.
bool has_same_geometry(const graph::Graph& model, const graph::Node& source,
                       const graph::Graph& executed, const graph::Node& node);

// The weight of a convolution of any kind, if `node` is one and the weight's shape is known.
const graph::Shape* convolution_weight(const graph::Graph& graph, const graph::Node& node);

// The runtime makes up names from those of a model's nodes and tensors. This traces them back.
class NameIndex {
 public:
  explicit NameIndex(const graph::Graph& model);

  graph::NodeId node_named(std::string_view name) const;
  // Two bodies may each have a tensor of this name; `body` then decides.
  graph::TensorId tensor_named(std::string_view name, std::string_view body) const;

  // The node that the name of an executed node points to, or no_node.
  graph::NodeId suggested_source(std::string_view name, std::string_view op) const;

 private:
  const graph::Graph& model_;
  std::unordered_map<std::string_view, graph::NodeId> nodes_;
  std::unordered_multimap<std::string_view, graph::TensorId> tensors_;
};

}  // namespace layerprof::analyze
