#include "analyze/mapping/node_rewrites.h"

#include <algorithm>

#include "graph/op_set.h"

namespace layerprof::analyze {
namespace {

using graph::no_node;
using graph::no_tensor;
using graph::NodeId;
using graph::OpSet;
using graph::Shape;

// The operator without its marks of quantisation, fusion and layout: "Conv" of "QLinearConv".
std::string_view family(std::string_view op) {
  if (op.starts_with("MatMul") || op.ends_with("MatMul") || op.ends_with("Gemm")) return "MatMul";
  for (const std::string_view prefix : {"QLinear", "Nhwc", "Fused"}) {
    if (op.starts_with(prefix)) op.remove_prefix(prefix.size());
  }
  if (op == "ConvInteger") return "Conv";
  if (op == "Upsample") return "Resize";
  return op == "Sum" ? "Add" : op;
}

// An attribute whose absence means all ones.
bool agree_or_are_ones(const graph::Node& first, const graph::Node& second, std::string_view key) {
  Shape ours = first.attribute<Shape>(key, {});
  Shape theirs = second.attribute<Shape>(key, {});
  const size_t rank = std::max(ours.size(), theirs.size());
  ours.resize(rank, 1);
  theirs.resize(rank, 1);
  return ours == theirs;
}

Shape window_of(const graph::Graph& graph, const graph::Node& node) {
  const Shape* const weight = convolution_weight(graph, node);
  return node.attribute<Shape>(
      "kernel_shape", weight != nullptr ? Shape(weight->begin() + 2, weight->end()) : Shape());
}

// Takes off the last of the endings that the runtime adds to a name. False if there is none.
bool remove_ending(std::string_view& name) {
  for (const std::string_view ending : {"_nchwc", "_quant", "/duplicated", "/"}) {
    if (!name.ends_with(ending)) continue;
    name.remove_suffix(ending.size());
    return true;
  }
  constexpr std::string_view counter = "_token_";
  size_t place = name.rfind(counter);
  if (place == std::string_view::npos || !is_digits(name.substr(place + counter.size()))) {
    place = name.ends_with("Fusion") ? name.rfind('/') : std::string_view::npos;
  }
  name = name.substr(0, place);
  return place != std::string_view::npos;
}

}  // namespace

bool is_conversion(std::string_view op) {
  static const OpSet conversions(
      "ReorderInput ReorderOutput Transpose Reshape Squeeze Unsqueeze Identity Cast QuantizeLinear "
      "DequantizeLinear MemcpyFromHost MemcpyToHost");
  return conversions.contains(op);
}

bool is_activation(std::string_view op) {
  static const OpSet activations(
      "Relu LeakyRelu Clip Sigmoid HardSigmoid HardSwish Tanh Elu Selu Gelu Softplus Softsign "
      "ThresholdedRelu Swish");
  return activations.contains(op);
}

bool is_absorbable(std::string_view op) {
  static const OpSet others("BatchNormalization Add Sum Mul Div Pad Dropout Flatten");
  return is_conversion(op) || is_activation(op) || others.contains(op);
}

bool can_become(std::string_view model_op, std::string_view executed_op) {
  if (family(model_op) == family(executed_op)) return true;
  // The blocked layout has no batch norm or scaling of its own, and uses a depthwise convolution.
  if (executed_op == "Conv") return model_op == "BatchNormalization" || model_op == "Mul";
  if (executed_op == "QuickGelu") return model_op == "Mul" || model_op == "Swish";
  return model_op == "HardSwish" && (executed_op == "HardSigmoid" || executed_op == "Mul");
}

const Shape* convolution_weight(const graph::Graph& graph, const graph::Node& node) {
  const graph::TensorId weight = node.input(node.op == "QLinearConv" ? 3 : 1);
  if (family(node.op) != "Conv" || weight == no_tensor) return nullptr;
  const graph::Tensor& tensor = graph.tensors[weight];
  return tensor.has_concrete_shape() && tensor.shape->size() > 2 ? &*tensor.shape : nullptr;
}

bool has_same_geometry(const graph::Graph& model, const graph::Node& source,
                       const graph::Graph& executed, const graph::Node& node) {
  if (node.op == "Transpose") {
    return source.attribute<Shape>("perm", {}) == node.attribute<Shape>("perm", {});
  }
  const Shape window = window_of(executed, node);
  if (node.op == "Conv" && family(source.op) != "Conv") {
    return node.attribute<int64_t>("group", 1) > 1 && graph::is_concrete(window) &&
           graph::element_count(window) == 1;
  }
  const Shape source_window = window_of(model, source);
  return (window.empty() || source_window.empty() || window == source_window) &&
         agree_or_are_ones(source, node, "strides") && agree_or_are_ones(source, node, "dilations");
}

NameIndex::NameIndex(const graph::Graph& model) : model_(model) {
  for (NodeId id = 0; id < model.node_count(); ++id) {
    if (!model.nodes[id].name.empty()) nodes_.emplace(model.nodes[id].name, id);
  }
  for (graph::TensorId id = 0; id < model.tensor_count(); ++id) {
    tensors_.emplace(model.tensors[id].name, id);
  }
}

NodeId NameIndex::node_named(std::string_view name) const {
  const auto found = nodes_.find(name);
  return found == nodes_.end() ? no_node : found->second;
}

graph::TensorId NameIndex::tensor_named(std::string_view name, std::string_view body) const {
  const auto [first, last] = tensors_.equal_range(name);
  for (auto entry = first; entry != last; ++entry) {
    if (model_.tensors[entry->second].body == body) return entry->second;
  }
  return first != last && std::next(first) == last ? first->second : no_tensor;
}

NodeId NameIndex::suggested_source(std::string_view name, std::string_view op) const {
  // A node in the blocked layout is named after its output, which may be that of an activation.
  const bool names_a_tensor = contains(name, "_nchwc");
  do {
    NodeId id = node_named(name);
    if (names_a_tensor) {
      const graph::TensorId tensor = tensor_named(name, "");
      id = tensor == no_tensor ? no_node : model_.tensors[tensor].producer;
    }
    while (id != no_node && names_a_tensor && is_absorbable(model_.nodes[id].op) &&
           family(model_.nodes[id].op) != family(op) && model_.nodes[id].input(0) != no_tensor) {
      id = model_.tensors[model_.nodes[id].input(0)].producer;
    }
    if (id != no_node && family(model_.nodes[id].op) == family(op)) return id;
    // The runtime turns several parts of one tensor into a Split, and names it after one of them.
    const bool takes_part =
        id != no_node && (model_.nodes[id].op == "Gather" || model_.nodes[id].op == "Slice");
    if (takes_part && op == "Split") return id;
  } while (remove_ending(name));
  return no_node;
}

}  // namespace layerprof::analyze
