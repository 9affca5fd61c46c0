#include "engine/rewrite/rewrite.h"

#include <algorithm>
#include <cstring>

#include "engine/operators/arithmetic.h"
#include "engine/operators/matrices.h"
#include "engine/operators/operators.h"
#include "engine/rewrite/editor.h"

namespace layerprof::engine {
namespace {

using graph::ElementType;
using graph::Node;
using graph::NodeId;
using graph::TensorId;

constexpr std::string_view part_op = "Part";

// Where(Equal(a, b), c, d) on shapes, which is how PyTorch's `expand` handles a size of -1.
void merge_choice_of_sizes(Editor& editor, Node& node) {
  if (!is_standard(node, "Where")) return;
  Node* const test = editor.producer(node.input(0), "Equal");
  if (test == nullptr || !editor.are_private({test}, node)) return;
  const std::vector<TensorId> inputs = {test->input(0), test->input(1), node.input(1),
                                        node.input(2)};
  const auto is_sizes = [&](TensorId id) {
    return editor.graph.tensors[id].type == ElementType::int64;
  };
  if (std::ranges::all_of(inputs, is_sizes)) editor.merge({test}, node, "WhereEqual", inputs);
}

// The runtime loses track of a list of sizes once it does not know the list's length. This notes
// whether the node's result is a scalar or a list.
void note_rank_of_sizes(graph::Graph& graph, const Node& node) {
  graph::Tensor& result = graph.tensors[node.outputs[0]];
  if (result.type != ElementType::int64 || result.shape) return;
  const auto rank_at = [&](size_t input) { return known_rank(graph, node, input); };
  const std::span<const int64_t> given = constant_integers(graph, node, 1);
  const auto axes = std::ssize(node.attribute("axes", Shape(given.begin(), given.end())));
  int64_t rank = -1;
  if (node.op == "Shape") {
    rank = 1;
  } else if (rank_at(0) < 0) {
    return;
  } else if (node.op == "Slice" || node.op == "Concat" || node.op == "Cast" ||
             node.op == "Identity") {
    rank = rank_at(0);
  } else if (node.op == "Gather" && rank_at(0) == 1) {
    rank = rank_at(1);
  } else if (node.op == "Reshape" && !given.empty()) {
    rank = std::ssize(given);
  } else if ((node.op == "Squeeze" || node.op == "Unsqueeze") && axes > 0) {
    rank = rank_at(0) + (node.op == "Squeeze" ? -axes : axes);
  } else if (node.op == "WhereEqual" || arithmetic_of(graph, node)) {
    for (size_t input = 0; input < node.inputs.size(); ++input) {
      if (rank_at(input) < 0) return;
      rank = std::max(rank, rank_at(input));
    }
  }
  if (rank == 0 || rank == 1) result.shape = Shape(rank, graph::unknown_size);
}

bool leads_to_angle(const Editor& editor, const Node& node, int most_steps) {
  if (node.op == "Atan") return true;
  if (most_steps == 0 || node.outputs.empty() || node.outputs[0] == graph::no_tensor) return false;
  return std::ranges::any_of(editor.readers(node.outputs[0]), [&](NodeId reader) {
    return leads_to_angle(editor, editor.graph.nodes[reader], most_steps - 1);
  });
}

// Moves a product with constant weights to our domain. A bias that follows becomes its third input.
void adopt_matrix(Editor& editor, Node& node, bool fuses) {
  if (!suits_matrix_kernel(editor.graph, node)) return;
  // The phase of an empty frequency is decided by rounding errors. A model that reads phases would
  // give other results with ours than with the runtime's.
  constexpr int steps_to_phase = 4;
  if (node.op == "STFT" && leads_to_angle(editor, node, steps_to_phase)) return;
  const bool takes_bias = fuses && node.op == "MatMul";
  if (Node* const add = takes_bias ? editor.only_reader(node, "Add") : nullptr) {
    const TensorId bias = other_input(*add, node.outputs[0]);
    const graph::Tensor& tensor = editor.graph.tensors[bias];
    if (tensor.is_constant &&
        tensor.shape == Shape{constant_shape(editor.graph, node, 1)->back()}) {
      return editor.merge({&node}, *add, "MatMul", {node.input(0), node.input(1), bias});
    }
  }
  node.domain = own_domain;
}

}  // namespace

bool is_part(const Node& node) { return node.domain == own_domain && node.op == part_op; }

bool is_standard(const Node& node, std::string_view op) {
  return node.op == op && node.domain.empty() && !node.has_opaque_data;
}

std::span<const int64_t> parts_of(const Node& node) {
  if (node.domain != own_domain) return {};
  const auto found = node.attributes.find("parts");
  if (found == node.attributes.end()) return {};
  return std::get<std::vector<int64_t>>(found->second);
}

Editor::Editor(graph::Graph& edited)
    : graph(edited), readers_(graph::find_consumers(edited)), is_output_(edited.tensors.size()) {
  for (const TensorId id : graph.outputs) is_output_[id] = true;
}

NodeId Editor::id_of(const Node& node) const {
  return static_cast<NodeId>(&node - graph.nodes.data());
}

Node* Editor::producer(TensorId id, std::string_view op) const {
  if (id == graph::no_tensor || graph.tensors[id].producer == graph::no_node) return nullptr;
  Node& node = graph.nodes[graph.tensors[id].producer];
  return is_standard(node, op) ? &node : nullptr;
}

Node* Editor::only_reader(const Node& node, std::string_view op) const {
  const TensorId result = node.outputs[0];
  if (is_output_[result] || readers_[result].size() != 1) return nullptr;
  Node& reader = graph.nodes[readers_[result][0]];
  return is_standard(reader, op) ? &reader : nullptr;
}

std::optional<float> Editor::scalar(TensorId id) const {
  if (id == graph::no_tensor) return std::nullopt;
  const graph::Tensor& tensor = graph.tensors[id];
  float value = 0;
  // One of a higher rank could add axes to the result.
  if (!tensor.is_constant || tensor.type != ElementType::float32 ||
      tensor.data.size() != sizeof value || !tensor.shape || tensor.shape->size() > 1) {
    return std::nullopt;
  }
  std::memcpy(&value, tensor.data.data(), sizeof value);
  return value;
}

bool Editor::are_private(const std::vector<Node*>& nodes, const Node& last) const {
  const auto is_inside = [&](NodeId id) {
    return id == id_of(last) || std::ranges::count(nodes, &graph.nodes[id]) > 0;
  };
  return std::ranges::all_of(nodes, [&](const Node* node) {
    const TensorId result = node->outputs[0];
    return !is_output_[result] && std::ranges::all_of(readers_[result], is_inside);
  });
}

void Editor::set_inputs(Node& node, const std::vector<TensorId>& inputs) {
  const NodeId id = id_of(node);
  for (const TensorId input : node.inputs) {
    if (input != graph::no_tensor) std::erase(readers_[input], id);
  }
  node.inputs = inputs;
  for (const TensorId input : inputs) {
    if (input == graph::no_tensor || std::ranges::count(readers_[input], id) > 0) continue;
    readers_[input].push_back(id);
  }
}

void Editor::merge(const std::vector<Node*>& parts, Node& last, std::string_view op,
                   const std::vector<TensorId>& inputs, decltype(Node::attributes) attributes) {
  std::vector<int64_t> ids;
  set_inputs(last, inputs);
  for (Node* const part : parts) {
    ids.push_back(id_of(*part));
    set_inputs(*part, {});
    part->op = part_op;
    part->domain = own_domain;
  }
  std::ranges::sort(ids);
  last.op = op;
  last.domain = own_domain;
  last.attributes = std::move(attributes);
  last.attributes["parts"] = std::move(ids);
}

void rewrite(graph::Graph& graph, bool fuses) {
  for (Node& node : graph.nodes) {
    // A model's custom operators must not pass for ours.
    if (node.domain == own_domain) node.domain += ".custom";
  }
  Editor editor(graph);
  for (Node& node : graph.nodes) {
    if (node.outputs.empty() || node.outputs[0] == graph::no_tensor) continue;
    merge_choice_of_sizes(editor, node);
    note_rank_of_sizes(graph, node);
    if (!fuses) continue;
    merge_normalisation(editor, node);
    merge_activation(editor, node);
  }
  for (Node& node : graph.nodes) {
    if (node.outputs.empty() || node.outputs[0] == graph::no_tensor) continue;
    adopt_dynamic_quantisation(editor, node);
    adopt_matrix(editor, node, fuses);
  }
}

}  // namespace layerprof::engine
