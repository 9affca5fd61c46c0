// Operators that work element by element, in whatever layout their input has.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "engine/operators/operators.h"
#include "platform/error.h"

namespace layerprof::engine {
namespace {

using graph::Graph;
using graph::Node;

// The memory order of the operands that are as large as the result, or channels-last if they
// differ.
AxisOrder choose_order(const std::vector<View>& operands, const Shape& shape) {
  std::optional<AxisOrder> chosen;
  for (const View& operand : operands) {
    if (operand.shape != shape) continue;
    const AxisOrder order = memory_order(operand);
    if (!chosen || order == channels_last(shape.size())) chosen = order;
  }
  return chosen.value_or(channels_last(shape.size()));
}

// The operand as a view of the result's shape, whose fastest axis can be read in vectors.
View conform(Builder& builder, const View& operand, const Shape& shape, const AxisOrder& order) {
  View wide = broadcast(operand, shape);
  for (const int64_t axis : std::views::reverse(order)) {
    if (shape[axis] == 1) continue;
    if (wide.strides[axis] <= 1) break;
    Shape padded = operand.shape;
    padded.insert(padded.begin(), shape.size() - padded.size(), 1);
    return broadcast(builder.arrange(broadcast(operand, padded), order), shape);
  }
  return wide;
}

void emit_elementwise(Builder& builder, Elementwise::Kind kind, std::vector<View> operands,
                      Activation activation = {}) {
  Shape shape;
  for (const View& operand : operands) shape = broadcast_shape(shape, operand.shape);
  const AxisOrder order = choose_order(operands, shape);
  for (View& operand : operands) operand = conform(builder, operand, shape, order);
  builder.set_result(
      builder.emit({.work = Elementwise{kind},
                    .inputs = std::move(operands),
                    .output = builder.allocate(shape, order, builder.result_encoding()),
                    .activation = std::move(activation)}));
}

template <Elementwise::Kind Kind>
void lower_binary(Builder& builder, const Node& /*node*/) {
  emit_elementwise(builder, Kind, {builder.input(0), builder.input(1)});
}

bool accepts_clip(const Graph& graph, const Node& node) {
  return std::ranges::all_of(std::array<size_t, 2>{1, 2}, [&](size_t input) {
    const std::span<const float> bound = constant_floats(graph, node, input);
    return node.input(input) == graph::no_tensor || (bound.size() == 1 && !std::isnan(bound[0]));
  });
}

Activation activation_of(const Graph& graph, const Node& node) {
  using Kind = Activation::Kind;
  if (node.op == "Relu") return Activation::relu();
  if (node.op == "LeakyRelu") return {Kind::leaky, node.attribute("alpha", 0.01F)};
  if (node.op == "Sigmoid") return {Kind::sigmoid};
  if (node.op == "Tanh") return {Kind::tanh};
  if (node.op == "HardSwish") return {Kind::hard_swish, 1.0F / 6, 0.5F};
  if (node.op == "HardSigmoid") {
    return {Kind::hard_sigmoid, node.attribute("alpha", 0.2F), node.attribute("beta", 0.5F)};
  }
  // Clip's bounds were attributes before they were inputs.
  const auto bound = [&](size_t input, std::string_view name, float fallback) {
    const std::span<const float> given = constant_floats(graph, node, input);
    return given.empty() ? node.attribute(name, fallback) : given[0];
  };
  return {Kind::clamp, bound(1, "min", std::numeric_limits<float>::lowest()),
          bound(2, "max", std::numeric_limits<float>::max())};
}

void lower_activation(Builder& builder, const Node& node) {
  emit_elementwise(builder, Elementwise::Kind::identity, {builder.input(0)},
                   activation_of(builder.graph(), node));
}

bool accepts_batch_norm(const Graph& graph, const Node& node) {
  const Shape* const scale = constant_shape(graph, node, 1);
  if (scale == nullptr || scale->size() != 1) return false;
  for (const size_t input : {2, 3, 4}) {
    const Shape* const other = constant_shape(graph, node, input);
    if (other == nullptr || *other != *scale) return false;
  }
  for (const graph::TensorId input : node.inputs) {
    if (graph.tensors[input].type != graph::ElementType::float32) return false;
  }
  return node.attribute<int64_t>("training_mode", 0) == 0;
}

void lower_batch_norm(Builder& builder, const Node& node) {
  const auto parameter = [&](size_t input) {
    return constant_floats(builder.graph(), node, input);
  };
  const View input = builder.input(0);
  const int64_t channels = std::ssize(parameter(1));
  if (input.shape.size() < 2 || input.shape[1] != channels) {
    throw Error(fmt::format("expected an input with {} channels, and got {}", channels,
                            graph::format_shape(input.shape)));
  }
  const double epsilon = node.attribute("epsilon", 1e-5F);
  std::vector<float> scales(channels);
  std::vector<float> shifts(channels);
  for (int64_t channel = 0; channel < channels; ++channel) {
    const double scale = parameter(1)[channel] / std::sqrt(parameter(4)[channel] + epsilon);
    scales[channel] = static_cast<float>(scale);
    shifts[channel] = static_cast<float>(parameter(2)[channel] - parameter(3)[channel] * scale);
  }
  Shape shape(input.shape.size() - 1, 1);
  shape[0] = channels;
  emit_elementwise(builder, Elementwise::Kind::multiply_add,
                   {input, builder.constant(std::move(scales), shape),
                    builder.constant(std::move(shifts), shape)});
}

constexpr Operator operators[] = {
    {"Add", 2, nullptr, lower_binary<Elementwise::Kind::add>},
    {"Sub", 2, nullptr, lower_binary<Elementwise::Kind::subtract>},
    {"Mul", 2, nullptr, lower_binary<Elementwise::Kind::multiply>},
    {"Div", 2, nullptr, lower_binary<Elementwise::Kind::divide>},
    {"PRelu", 2, nullptr, lower_binary<Elementwise::Kind::prelu>},
    {"Relu", 1, nullptr, lower_activation},
    {"LeakyRelu", 1, nullptr, lower_activation},
    {"Clip", 1, accepts_clip, lower_activation},
    {"Sigmoid", 1, nullptr, lower_activation},
    {"HardSigmoid", 1, nullptr, lower_activation},
    {"HardSwish", 1, nullptr, lower_activation},
    {"Tanh", 1, nullptr, lower_activation},
    {"BatchNormalization", 1, accepts_batch_norm, lower_batch_norm},
};

}  // namespace

std::span<const Operator> arithmetic_operators() { return operators; }

}  // namespace layerprof::engine
