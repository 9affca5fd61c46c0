// Normalisation and GELU, as exporters spell them in the standard's basic operators.
#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "engine/operators/arithmetic.h"
#include "engine/operators/operators.h"
#include "engine/rewrite/editor.h"

namespace layerprof::engine {
namespace {

using graph::Node;
using graph::TensorId;

// The axis of a mean over one axis, which the result keeps.
std::optional<int64_t> axis_of_mean(const Editor& editor, const Node* mean) {
  if (mean == nullptr || mean->attribute<int64_t>("keepdims", 1) != 1) return std::nullopt;
  const std::span<const int64_t> given = constant_integers(editor.graph, *mean, 1);
  const auto axes = mean->attribute("axes", std::vector<int64_t>(given.begin(), given.end()));
  return axes.size() == 1 ? std::optional(axes[0]) : std::nullopt;
}

Node* squaring_of(const Editor& editor, TensorId square) {
  if (Node* const power = editor.producer(square, "Pow")) {
    return editor.scalar(power->input(1)) == 2.0F ? power : nullptr;
  }
  Node* const product = editor.producer(square, "Mul");
  return product != nullptr && product->input(0) == product->input(1) ? product : nullptr;
}

// Follows `root` to the node that gives dividend / root. Adds any node between them to `parts`.
Node* division_by(const Editor& editor, const Node& root, TensorId dividend,
                  std::vector<Node*>& parts) {
  Node* inverse = editor.only_reader(root, "Div");
  if (inverse != nullptr && inverse->input(0) == dividend) return inverse;
  if (inverse == nullptr || editor.scalar(inverse->input(0)) != 1.0F) {
    inverse = editor.only_reader(root, "Reciprocal");
  }
  Node* const product = inverse != nullptr ? editor.only_reader(*inverse, "Mul") : nullptr;
  if (product == nullptr || other_input(*product, inverse->outputs[0]) != dividend) return nullptr;
  parts.push_back(inverse);
  return product;
}

// The nodes that compute the result of `last` from one tensor and from scalar constants.
class ScalarFunction {
 public:
  ScalarFunction(const Editor& editor, Node& last) : editor_(editor), nodes{&last} {
    add_inputs(last);
  }

  // Takes in the latest of the nodes that feed it. Returns false if that is not arithmetic.
  bool grow() {
    constexpr size_t most_nodes = 12;
    if (inputs.empty() || nodes.size() == most_nodes) return false;
    const auto latest = std::ranges::max_element(
        inputs, {}, [&](TensorId id) { return editor_.graph.tensors[id].producer; });
    const graph::NodeId id = editor_.graph.tensors[*latest].producer;
    if (id == graph::no_node || !arithmetic_of(editor_.graph, editor_.graph.nodes[id]))
      return false;
    inputs.erase(latest);
    nodes.insert(nodes.begin(), &editor_.graph.nodes[id]);
    add_inputs(*nodes.front());
    return true;
  }

  // It must have one input.
  double operator()(double x) const {
    std::map<TensorId, double> values = {{inputs[0], x}};
    for (const Node* const node : nodes) {
      const auto [kind, activation] = *arithmetic_of(editor_.graph, *node);
      std::array<double, 3> operands{};
      for (size_t index = 0; index < operand_count(kind); ++index) {
        const TensorId id = node->input(index);
        operands[index] = values.contains(id) ? values[id] : *editor_.scalar(id);
      }
      values[node->outputs[0]] = evaluate(activation, evaluate(kind, operands));
    }
    return values[nodes.back()->outputs[0]];
  }

 private:
  void add_inputs(const Node& node) {
    for (const TensorId id : node.inputs) {
      if (id == graph::no_tensor || editor_.scalar(id)) continue;
      if (std::ranges::count(inputs, id) == 0) inputs.push_back(id);
    }
  }

  const Editor& editor_;

 public:
  std::vector<Node*> nodes;  // In the graph's order.
  std::vector<TensorId> inputs;
};

// The two forms of GELU differ by 5e-4, and float constants move either by about 1e-7.
bool computes(const ScalarFunction& function, const Activation& activation) {
  for (const double x : {1.0, -1.0, 0.1, -0.4, 1.7, -2.0, 2.7, -3.1, 5.0, -6.0, 12.0, -30.0, 1e6}) {
    const double difference = std::abs(function(x) - evaluate(activation, x));
    if (!(difference <= 1e-6 * std::abs(x))) return false;
  }
  return true;
}

}  // namespace

void merge_normalisation(Editor& editor, Node& node) {
  if (!is_standard(node, "Sqrt")) return;
  Node* const sum = editor.producer(node.input(0), "Add");
  if (sum == nullptr) return;
  const size_t side = editor.scalar(sum->input(0)) ? 0 : 1;
  const std::optional<float> epsilon = editor.scalar(sum->input(side));
  Node* const variance = editor.producer(sum->input(1 - side), "ReduceMean");
  const std::optional<int64_t> axis = axis_of_mean(editor, variance);
  Node* const square = epsilon && axis ? squaring_of(editor, variance->input(0)) : nullptr;
  if (square == nullptr) return;
  std::vector<Node*> parts = {square, variance, sum, &node};
  Node* last = division_by(editor, node, square->input(0), parts);
  if (last == nullptr || !editor.are_private(parts, *last)) return;

  std::vector<TensorId> inputs = {square->input(0)};
  int64_t subtracts_mean = 0;
  Node* const centring = editor.producer(inputs[0], "Sub");
  Node* const mean =
      centring != nullptr ? editor.producer(centring->input(1), "ReduceMean") : nullptr;
  if (mean != nullptr && axis_of_mean(editor, mean) == axis &&
      mean->input(0) == centring->input(0)) {
    std::vector<Node*> with_mean = parts;
    with_mean.insert(with_mean.end(), {mean, centring});
    if (editor.are_private(with_mean, *last)) {
      parts = with_mean;
      inputs[0] = mean->input(0);
      subtracts_mean = 1;
    }
  }
  for (const std::string_view op : {"Mul", "Add"}) {
    Node* const next = editor.only_reader(*last, op);
    if (next == nullptr) break;
    const TensorId operand = other_input(*next, last->outputs[0]);
    if (!editor.graph.tensors[operand].is_constant) break;
    inputs.push_back(operand);
    parts.push_back(std::exchange(last, next));
  }
  editor.merge(parts, *last, subtracts_mean != 0 ? "LayerNormalization" : "RMSNormalization",
               inputs, {{"axis", *axis}, {"epsilon", *epsilon}});
}

// The function is recognised by its values, so the order of its operations does not matter.
void merge_activation(Editor& editor, Node& node) {
  if (!is_standard(node, "Mul") && !is_standard(node, "Div")) return;
  const auto is_curved = [](const Node* part) { return part->op == "Erf" || part->op == "Tanh"; };
  for (ScalarFunction function(editor, node); function.grow();) {
    if (function.inputs.size() != 1 || std::ranges::none_of(function.nodes, is_curved)) continue;
    const std::vector<Node*> parts(function.nodes.begin(), function.nodes.end() - 1);
    if (!editor.are_private(parts, node)) continue;
    for (const Activation::Kind kind : {Activation::Kind::gelu, Activation::Kind::gelu_tanh}) {
      if (!computes(function, {kind})) continue;
      const std::string approximation = kind == Activation::Kind::gelu ? "none" : "tanh";
      return editor.merge(parts, node, "Gelu", function.inputs, {{"approximate", approximation}});
    }
  }
}

}  // namespace layerprof::engine
