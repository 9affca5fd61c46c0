#include "collect/onnx/generation/cache_sizes.h"

#include <algorithm>

#include "graph/categories.h"

namespace layerprof::collect {
namespace {

using graph::Graph;
using graph::Node;
using graph::Shape;
using graph::TensorId;

// The size of a tensor's last axis. ONNX's shape inference stops at the runtime's own operators, so
// this goes back to the product that made the tensor.
std::optional<int64_t> count_features(const Graph& graph, TensorId id) {
  constexpr int longest_chain = 6;
  for (int step = 0; step < longest_chain && id != graph::no_tensor; ++step) {
    const graph::Tensor& tensor = graph.tensors[id];
    if (tensor.shape && !tensor.shape->empty() && tensor.shape->back() > 0)
      return tensor.shape->back();
    if (tensor.producer == graph::no_node) break;
    const Node& node = graph.nodes[tensor.producer];
    if (node.op == "MatMulNBits") return node.attribute<int64_t>("N", 0);
    const graph::Category category = graph::category_of_onnx_operator(node.op);
    if (node.op == "MatMul") {
      id = node.input(1);
    } else if (category == graph::Category::elementwise ||
               category == graph::Category::conversion) {
      id = node.input(0);
    } else {
      break;
    }
  }
  return std::nullopt;
}

// As [batch, heads, length, size of a head].
Shape shape_for_attention(const Graph& graph, const Node& node) {
  const auto heads =
      node.attribute<int64_t>("num_heads", node.attribute<int64_t>("q_num_heads", 0));
  const auto key_heads = node.attribute<int64_t>("kv_num_heads", heads);
  const bool is_packed = node.input(1) == graph::no_tensor;
  const std::optional<int64_t> features = count_features(graph, node.input(is_packed ? 0 : 1));
  if (key_heads <= 0 || heads <= 0) return {};
  const int64_t shares = is_packed ? heads + 2 * key_heads : key_heads;
  return {graph::unknown_size, key_heads, graph::unknown_size,
          features > 0 ? *features / shares : graph::unknown_size};
}

// What a node that reads the cache says of its shape. Empty if nothing.
Shape shape_expected_by(const Graph& graph, const Node& node, TensorId cache) {
  if (node.op == "GroupQueryAttention" || node.op == "MultiHeadAttention") {
    return shape_for_attention(graph, node);
  }
  if (node.op != "Concat" || node.inputs.size() != 2) return {};
  const TensorId other = node.inputs[node.inputs[0] == cache ? 1 : 0];
  return other == graph::no_tensor ? Shape() : graph.tensors[other].shape.value_or(Shape());
}

}  // namespace

Shape complete_cache_shape(const Graph& inferred, const graph::DecoderInput& cache, Shape shape,
                           const ExportConfig& config) {
  const auto fill_from = [&](const Shape& known) {
    for (size_t axis = 0; known.size() == shape.size() && axis < shape.size(); ++axis) {
      const bool is_open = shape[axis] < 0 && axis != cache.batch_axis && axis != cache.length_axis;
      if (is_open && known[axis] > 0) shape[axis] = known[axis];
    }
  };
  for (const Node& node : inferred.nodes) {
    if (std::ranges::count(node.inputs, cache.tensor) == 0) continue;
    fill_from(shape_expected_by(inferred, node, cache.tensor));
  }
  if (cache.length_axis == 2)
    fill_from({0, config.key_heads.value_or(0), 0, config.head_size.value_or(0)});
  return shape;
}

}  // namespace layerprof::collect
