// What the rules of rewriting use to look around a graph, and to change it.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "engine/rewrite/rewrite.h"

namespace layerprof::engine {

class Editor {
 public:
  explicit Editor(graph::Graph& edited);

  graph::Graph& graph;

  graph::NodeId id_of(const graph::Node& node) const;
  const std::vector<graph::NodeId>& readers(graph::TensorId id) const { return readers_[id]; }
  bool is_output(graph::TensorId id) const { return is_output_[id]; }

  // The standard operator `op` that gives the tensor, or null.
  graph::Node* producer(graph::TensorId id, std::string_view op) const;
  // The standard operator `op` that alone reads the node's result, or null.
  graph::Node* only_reader(const graph::Node& node, std::string_view op) const;
  // The value of a float constant with one element.
  std::optional<float> scalar(graph::TensorId id) const;

  // Whether only these nodes and `last` read the results of these nodes.
  bool are_private(const std::vector<graph::Node*>& nodes, const graph::Node& last) const;
  // Turns `last` into the operator `op` of our own domain, and `parts` into its parts.
  void merge(const std::vector<graph::Node*>& parts, graph::Node& last, std::string_view op,
             const std::vector<graph::TensorId>& inputs,
             decltype(graph::Node::attributes) attributes = {});

 private:
  void set_inputs(graph::Node& node, const std::vector<graph::TensorId>& inputs);

  std::vector<std::vector<graph::NodeId>> readers_;
  std::vector<bool> is_output_;
};

bool is_standard(const graph::Node& node, std::string_view op);

// Of a node with two inputs, the one that is not `known`.
inline graph::TensorId other_input(const graph::Node& node, graph::TensorId known) {
  return node.input(node.input(0) == known ? 1 : 0);
}

// The rules. Each looks for its pattern around one node.

// Layer, RMS and instance normalisation, from the Sqrt in them.
void merge_normalisation(Editor& editor, graph::Node& node);
// GELU in any spelling, from its last node.
void merge_activation(Editor& editor, graph::Node& node);
// A DynamicQuantizeLinear node, with the integer products that read it.
void adopt_dynamic_quantisation(Editor& editor, graph::Node& node);

}  // namespace layerprof::engine
