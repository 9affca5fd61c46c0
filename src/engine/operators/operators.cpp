#include "engine/operators/operators.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

#include "engine/operators/quantisation.h"
#include "platform/error.h"

namespace layerprof::engine {
namespace {

template <typename Element>
std::span<const Element> elements_of(const graph::Graph& graph, const graph::Node& node,
                                     size_t input, graph::ElementType type) {
  if (constant_shape(graph, node, input) == nullptr) return {};
  const graph::Tensor& tensor = graph.tensors[node.input(input)];
  if (!tensor.is_constant || tensor.type != type) return {};
  return {reinterpret_cast<const Element*>(tensor.data.data()),
          tensor.data.size() / sizeof(Element)};
}

using Index = std::unordered_multimap<std::string_view, const Operator*>;

Index index_of(std::initializer_list<std::span<const Operator>> lists) {
  Index index;
  for (const std::span<const Operator> list : lists) {
    for (const Operator& entry : list) index.emplace(entry.name, &entry);
  }
  return index;
}

const Operator* find_in(const Index& index, const graph::Node& node) {
  for (auto [entry, end] = index.equal_range(node.op); entry != end; ++entry) {
    if (entry->second->domain == node.domain) return entry->second;
  }
  return nullptr;
}

bool are_left_out(std::span<const graph::TensorId> ids, size_t first) {
  return std::ranges::all_of(ids.subspan(std::min(first, ids.size())),
                             [](graph::TensorId id) { return id == graph::no_tensor; });
}

}  // namespace

const Operator* find_operator(const graph::Graph& graph, const graph::Node& node,
                              DeviceKind device) {
  static const Index everywhere = index_of(
      {product_operators(), reduction_operators(), arithmetic_operators(), movement_operators(),
       slice_operators(), resize_operators(), quantisation_operators()});
  static const Index on_cpu =
      index_of({function_operators(), matrix_operators(), normalisation_operators(),
                attention_operators(), padding_operators(), transposed_conv_operators()});
  static const Index on_sizes = index_of({size_operators()});

  if (node.outputs.empty() || node.outputs[0] == graph::no_tensor) return nullptr;
  const graph::ElementType type = graph.tensors[node.outputs[0]].type;
  if (is_used_as(type, ElementUse::size)) return find_in(on_sizes, node);
  const bool is_cpu = device == DeviceKind::cpu;
  const bool is_mask = is_cpu && is_used_as(type, ElementUse::logical);
  if (type != graph::ElementType::float32 && !is_mask && !quantises(node)) return nullptr;
  const Operator* const found = find_in(everywhere, node);
  return found == nullptr && is_cpu ? find_in(on_cpu, node) : found;
}

bool have_type(const graph::Graph& graph, const graph::Node& node,
               std::initializer_list<size_t> inputs, graph::ElementType type) {
  return std::ranges::all_of(inputs, [&](size_t index) {
    return node.input(index) == graph::no_tensor || graph.tensors[node.input(index)].type == type;
  });
}

bool has_no_input_from(const graph::Node& node, size_t first) {
  return are_left_out(node.inputs, first);
}

bool has_no_output_from(const graph::Node& node, size_t first) {
  return are_left_out(node.outputs, first);
}

const Shape* constant_shape(const graph::Graph& graph, const graph::Node& node, size_t input) {
  if (node.input(input) == graph::no_tensor) return nullptr;
  const graph::Node* const decoder = dequantiser_of(graph, node, input);
  const graph::Tensor& tensor =
      graph.tensors[decoder != nullptr ? decoder->input(0) : node.input(input)];
  return tensor.is_constant && tensor.has_concrete_shape() ? &*tensor.shape : nullptr;
}

std::span<const float> constant_floats(const graph::Graph& graph, const graph::Node& node,
                                       size_t input) {
  return elements_of<float>(graph, node, input, graph::ElementType::float32);
}

std::span<const int64_t> constant_integers(const graph::Graph& graph, const graph::Node& node,
                                           size_t input) {
  return elements_of<int64_t>(graph, node, input, graph::ElementType::int64);
}

bool takes_weights_at(const graph::Node& node, size_t input) {
  if (dequantises(node)) return input == 0;
  return input == 1 && std::ranges::count(product_operators(), node.op, &Operator::name) > 0;
}

int64_t known_rank(const graph::Graph& graph, const graph::Node& node, size_t input) {
  if (node.input(input) == graph::no_tensor) return -1;
  const std::optional<Shape>& shape = graph.tensors[node.input(input)].shape;
  return shape ? std::ssize(*shape) : -1;
}

int64_t resolve_axis(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank) {
    throw Error(fmt::format("{} is out of range: expected {} to {}", axis, -rank, rank - 1));
  }
  return axis < 0 ? axis + rank : axis;
}

int64_t resolve_bound(int64_t bound, int64_t size) {
  return std::clamp<int64_t>(bound < 0 ? bound + size : bound, 0, size);
}

std::vector<int64_t> axes_of(Builder& builder, const graph::Node& node) {
  if (node.input(1) != graph::no_tensor) return builder.integers(1).integers;
  return node.attribute("axes", std::vector<int64_t>{});
}

View as_image(Builder& builder, const View& view) {
  if (view.shape.size() != 4) {
    throw Error(fmt::format("expected an input of 4 dimensions, and got {}",
                            graph::format_shape(view.shape)));
  }
  return builder.arrange(view, channels_last(4));
}

Shape squeezed_shape(Builder& builder, const graph::Node& node, const Shape& shape) {
  std::vector<int64_t> axes = axes_of(builder, node);
  const bool inserts = node.op == "Unsqueeze";
  const int64_t rank = std::ssize(shape) + (inserts ? std::ssize(axes) : 0);
  for (int64_t& axis : axes) axis = resolve_axis(axis, rank);
  std::ranges::sort(axes);

  Shape result = shape;
  if (inserts) {
    if (std::ranges::adjacent_find(axes) != axes.end()) throw Error("an axis is named twice");
    for (const int64_t axis : axes) result.insert(result.begin() + axis, 1);
    return result;
  }
  for (int64_t axis = rank - 1; axis >= 0; --axis) {
    if (axes.empty() ? shape[axis] != 1 : !std::ranges::binary_search(axes, axis)) continue;
    if (shape[axis] != 1) {
      throw Error(fmt::format("axis {} of {} is not of size 1", axis, graph::format_shape(shape)));
    }
    result.erase(result.begin() + axis);
  }
  return result;
}

}  // namespace layerprof::engine
