#include "graph/cost.h"

#include <algorithm>
#include <map>
#include <set>

#include "graph/categories.h"
#include "graph/flops.h"
#include "graph/op_set.h"

namespace layerprof::graph {
namespace {

// These give their input another name or shape, or only run the nodes of a body.
bool moves_nothing(const Node& node) {
  return node.has_body || category_of_onnx_operator(node.op) == Category::view;
}

// A look-up in an embedding table reads the rows that it returns, and not the table.
std::optional<double> bytes_read(const Graph& graph, const Node& node, size_t input) {
  static const OpSet selections("Gather GatherND GatherElements Slice");
  const bool is_selected_from = input == 0 && selections.contains(node.op) &&
                                !node.outputs.empty() && node.outputs.front() != no_tensor;
  return graph.tensors[is_selected_from ? node.outputs.front() : node.inputs[input]].size_bytes();
}

void add(std::optional<double>& sum, std::optional<double> term) {
  sum = sum && term ? std::optional(*sum + *term) : std::nullopt;
}

}  // namespace

Cost fused_cost(const Graph& graph, std::span<const NodeId> nodes) {
  Cost cost{.flops = 0, .bytes = 0};
  std::map<TensorId, std::optional<double>> read;
  std::set<TensorId> written;
  bool moves_anything = false;
  for (const NodeId id : nodes) {
    const Node& node = graph.nodes[id];
    add(cost.flops, count_flops(graph, node));
    moves_anything = moves_anything || !moves_nothing(node);
    for (size_t input = 0; input < node.inputs.size(); ++input) {
      if (node.inputs[input] != no_tensor)
        read[node.inputs[input]] = bytes_read(graph, node, input);
    }
    written.insert(node.outputs.begin(), node.outputs.end());
  }
  if (!moves_anything) return cost;

  for (const auto& [tensor, bytes] : read) {
    if (!written.contains(tensor)) add(cost.bytes, bytes);
  }
  for (const TensorId tensor : written) {
    if (tensor == no_tensor || read.contains(tensor)) continue;
    add(cost.bytes, graph.tensors[tensor].size_bytes());
  }
  return cost;
}

double least_memory_bytes(const Graph& graph) {
  double inputs = 0;
  for (const TensorId input : graph.inputs) inputs += graph.tensors[input].size_bytes().value_or(0);
  // A quantised model runs on bytes, whatever its graph says of the tensors between its nodes.
  const bool is_quantised = std::ranges::count(graph.nodes, "QuantizeLinear", &Node::op) > 0;
  double largest = 0;
  for (const Tensor& tensor : graph.tensors) {
    const bool may_never_run = !tensor.body.empty();
    if (tensor.producer == no_node || may_never_run || !tensor.size_bytes()) continue;
    if (moves_nothing(graph.nodes[tensor.producer])) continue;
    largest = std::max(largest, is_quantised ? element_count(*tensor.shape) : *tensor.size_bytes());
  }
  return inputs + largest;
}

}  // namespace layerprof::graph
