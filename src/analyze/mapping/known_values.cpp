#include "analyze/mapping/known_values.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <tuple>

namespace layerprof::analyze {
namespace {

using graph::no_tensor;
using graph::TensorId;

bool is_pure(const graph::Node& node) {
  const bool is_random =
      node.op.starts_with("Random") || node.op == "Multinomial" || node.op == "Bernoulli";
  return !is_random && !node.has_body;
}

}  // namespace

std::vector<TensorId> find_equal_tensors(const graph::Graph& graph) {
  std::vector<TensorId> first_equal(graph.tensors.size());
  std::iota(first_equal.begin(), first_equal.end(), 0);

  std::map<std::tuple<graph::ElementType, graph::Shape, std::string_view>, TensorId> constants;
  for (TensorId id = 0; id < graph.tensor_count(); ++id) {
    const graph::Tensor& tensor = graph.tensors[id];
    if (!tensor.is_constant || tensor.data.empty() || !tensor.shape) continue;
    first_equal[id] =
        constants.try_emplace({tensor.type, *tensor.shape, tensor.data}, id).first->second;
  }

  using Attributes = decltype(graph::Node::attributes);
  using Computation = std::tuple<std::vector<TensorId>, std::string_view, size_t, Attributes>;
  std::map<Computation, const graph::Node*> computations;
  for (const graph::Node& node : graph.nodes) {
    if (!is_pure(node) || node.has_opaque_data) continue;
    std::vector<TensorId> inputs = node.inputs;
    for (TensorId& input : inputs) input = input == no_tensor ? no_tensor : first_equal[input];
    const Computation computation{std::move(inputs), node.op, node.outputs.size(), node.attributes};
    const graph::Node& first = *computations.try_emplace(computation, &node).first->second;
    for (size_t index = 0; index < node.outputs.size(); ++index) {
      if (node.outputs[index] == no_tensor || first.outputs[index] == no_tensor) continue;
      // What one body computes is of no use to another.
      if (graph.tensors[node.outputs[index]].body != graph.tensors[first.outputs[index]].body)
        break;
      first_equal[node.outputs[index]] = first.outputs[index];
    }
  }
  return first_equal;
}

std::vector<bool> find_static_tensors(const graph::Graph& graph) {
  std::vector<bool> is_static;
  is_static.reserve(graph.tensors.size());
  for (const graph::Tensor& tensor : graph.tensors) is_static.push_back(tensor.is_constant);
  for (const graph::Node& node : graph.nodes) {
    const bool has_static_inputs = std::ranges::all_of(
        node.inputs, [&](TensorId input) { return input == no_tensor || is_static[input]; });
    const bool reads_only_a_shape = node.op == "Shape" || node.op == "Size";
    for (const TensorId output : node.outputs) {
      if (output == no_tensor) continue;
      is_static[output] = reads_only_a_shape || (has_static_inputs && is_pure(node));
    }
  }
  return is_static;
}

}  // namespace layerprof::analyze
