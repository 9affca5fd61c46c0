#include "graph/cost.h"

#include <algorithm>
#include <cmath>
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

const Shape* shape_of(const Graph& graph, TensorId id) {
  return id != no_tensor && graph.tensors[id].has_concrete_shape() ? &*graph.tensors[id].shape
                                                                   : nullptr;
}

// An operator that reads some rows of its tables, and not the whole of them.
struct Lookup {
  std::string_view op;
  std::string_view domain;
  std::vector<size_t> tables;  // Which of its inputs they are.
  // The input with an element for each row that is read. With none, a row is read for each token of
  // the first input.
  std::optional<size_t> indices;
};

const Lookup* find_lookup(const Node& node) {
  static const Lookup lookups[] = {
      {"GatherBlockQuantized", "com.microsoft", {0, 2, 3}, 1},
      {"EmbedLayerNormalization", "com.microsoft", {2, 3, 4}, 0},
      {"QEmbedLayerNormalization", "com.microsoft", {2, 3, 4}, 0},
      {"RotaryEmbedding", "com.microsoft", {2, 3}},
      {"RotaryEmbedding", "", {1, 2}, 3},
      {"GroupQueryAttention", "com.microsoft", {7, 8}},
  };
  const auto* const found = std::ranges::find_if(lookups, [&node](const Lookup& lookup) {
    return lookup.op == node.op && lookup.domain == node.domain;
  });
  return found == std::end(lookups) ? nullptr : found;
}

// Of [batch, tokens, features], or [batch, heads, tokens, features].
std::optional<double> count_tokens(const Shape* shape) {
  if (shape == nullptr || shape->size() < 3) return std::nullopt;
  return static_cast<double>(shape->front()) * static_cast<double>(shape->end()[-2]);
}

// The share of one of its tables that a look-up reads.
std::optional<double> share_read(const Graph& graph, const Node& node, const Lookup& lookup,
                                 size_t input) {
  if (lookup.indices && node.input(*lookup.indices) == no_tensor) return 1;
  std::optional<double> rows_read;
  if (!lookup.indices) {
    rows_read = count_tokens(shape_of(graph, node.input(0)));
  } else if (const Shape* const indices = shape_of(graph, node.input(*lookup.indices))) {
    rows_read = element_count(*indices);
  }
  const Shape* const table = shape_of(graph, node.inputs[input]);
  if (!rows_read || table == nullptr) return std::nullopt;
  auto axis = node.attribute<int64_t>("gather_axis", 0);
  if (axis < 0) axis += std::ssize(*table);
  if (axis < 0 || axis >= std::ssize(*table) || (*table)[axis] == 0) return 1;
  return std::min(*rows_read / static_cast<double>((*table)[axis]), 1.0);
}

// The share of a mixture's experts that some token is sent to, if each token chooses at random.
std::optional<double> share_of_experts(const Graph& graph, const Node& node) {
  const Shape* const scores = shape_of(graph, node.input(1));  // Tokens by experts.
  if (scores == nullptr || scores->empty() || scores->back() == 0) return std::nullopt;
  const auto experts = static_cast<double>(scores->back());
  const double chosen = std::min(static_cast<double>(node.attribute<int64_t>("k", 1)), experts);
  return 1 - std::pow(1 - chosen / experts, element_count(*scores) / experts);
}

// GroupQueryAttention can grow its cache in place, so it need write only the new tokens' part.
std::optional<double> bytes_written(const Graph& graph, TensorId id) {
  const Tensor& tensor = graph.tensors[id];
  const Node& node = graph.nodes[tensor.producer];
  const std::optional<double> whole = tensor.size_bytes();
  if (node.op != "GroupQueryAttention" || id == node.outputs.front() || !whole) return whole;
  const Shape* const queries = shape_of(graph, node.input(0));
  const Shape& cache = *tensor.shape;
  if (queries == nullptr || queries->size() != 3 || cache.size() != 4 || cache[2] == 0)
    return whole;
  return *whole * static_cast<double>((*queries)[1]) / static_cast<double>(cache[2]);
}

std::optional<double> bytes_read(const Graph& graph, const Node& node, size_t input) {
  // These read as much of their first input as they return.
  static const OpSet selections("Gather GatherND GatherElements Slice Compress SequenceAt");
  const bool has_output = !node.outputs.empty() && node.outputs.front() != no_tensor;
  if (input == 0 && selections.contains(node.op) && has_output) {
    return graph.tensors[node.outputs.front()].size_bytes();
  }
  // These want only an input's shape or type.
  const bool is_only_a_pattern = node.op == "Shape" || node.op == "Size" || node.op == "EyeLike" ||
                                 (node.op == "CastLike" && input == 1);
  if (is_only_a_pattern) return 0;

  const std::optional<double> whole = graph.tensors[node.inputs[input]].size_bytes();
  constexpr size_t first_expert_input = 2;
  if ((node.op == "MoE" || node.op == "QMoE") && input >= first_expert_input) {
    const std::optional<double> share = share_of_experts(graph, node);
    return whole && share ? std::optional(std::round(*whole * *share)) : std::nullopt;
  }
  const Lookup* const lookup = find_lookup(node);
  if (lookup == nullptr || std::ranges::count(lookup->tables, input) == 0) return whole;
  const std::optional<double> share = share_read(graph, node, *lookup, input);
  return whole && share ? std::optional(std::round(*whole * *share)) : std::nullopt;
}

// A matrix product that has absorbed a scaling by one number applies it to its result, which may be
// far smaller than the operand that the model scales. `product` is null if the kernel has none.
std::optional<double> count_fused_flops(const Graph& graph, const Node& node, const Node* product) {
  const std::optional<double> flops = count_flops(graph, node);
  if (!flops || product == nullptr || (node.op != "Mul" && node.op != "Div")) return flops;
  const bool is_scaling = std::ranges::any_of(node.inputs, [&graph](TensorId input) {
    const Shape* const shape = shape_of(graph, input);
    return shape != nullptr && element_count(*shape) == 1;
  });
  const Shape* const result = shape_of(graph, product->outputs.front());
  return is_scaling && result != nullptr ? std::min(*flops, element_count(*result)) : flops;
}

void add(std::optional<double>& sum, std::optional<double> term) {
  sum = sum && term ? std::optional(*sum + *term) : std::nullopt;
}

}  // namespace

Cost fused_cost(const Graph& graph, std::span<const NodeId> nodes,
                const std::vector<bool>& is_streamed) {
  Cost cost{.flops = 0, .bytes = 0};
  std::map<TensorId, std::optional<double>> read;
  std::set<TensorId> written;
  bool moves_anything = false;
  const auto found = std::ranges::find(
      nodes, "MatMul", [&graph](NodeId id) -> const std::string& { return graph.nodes[id].op; });
  const Node* const product = found == nodes.end() ? nullptr : &graph.nodes[*found];
  for (const NodeId id : nodes) {
    const Node& node = graph.nodes[id];
    add(cost.flops, count_fused_flops(graph, node, product));
    moves_anything = moves_anything || !moves_nothing(node);
    for (size_t input = 0; input < node.inputs.size(); ++input) {
      if (node.inputs[input] == no_tensor) continue;
      const std::optional<double> bytes = bytes_read(graph, node, input);
      // Of several nodes that read one tensor, the one that reads most counts.
      const auto [most, is_first] = read.try_emplace(node.inputs[input], bytes);
      if (!is_first && most->second) most->second = bytes ? std::max(bytes, most->second) : bytes;
    }
    written.insert(node.outputs.begin(), node.outputs.end());
  }
  if (!moves_anything) return cost;

  for (const auto& [tensor, bytes] : read) {
    if (written.contains(tensor)) continue;
    add(cost.bytes, bytes);
    if (!is_streamed.empty() && is_streamed[tensor]) cost.streamed_bytes += bytes.value_or(0);
  }
  for (const TensorId tensor : written) {
    if (tensor == no_tensor || read.contains(tensor)) continue;
    add(cost.bytes, bytes_written(graph, tensor));
  }
  return cost;
}

double weight_bytes(const Graph& graph) {
  double bytes = 0;
  for (const Tensor& tensor : graph.tensors) {
    if (tensor.is_constant) bytes += tensor.size_bytes().value_or(0);
  }
  return bytes;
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
