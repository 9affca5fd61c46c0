// Operators that work element by element, in whatever layout their input has.
#include "engine/operators/arithmetic.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ranges>
#include <unordered_map>

#include "engine/operators/operators.h"
#include "engine/rewrite/rewrite.h"
#include "platform/error.h"

namespace layerprof::engine {
namespace {

using graph::Graph;
using graph::Node;

using Kind = Elementwise::Kind;
using Function = Activation::Kind;

// The memory order of the operands that are as large as the result. If they differ, it is the one
// that convolutions want.
AxisOrder choose_order(const Builder& builder, const std::vector<View>& operands) {
  const size_t rank = operands[0].shape.size();
  const AxisOrder preferred = rank == 3 ? AxisOrder{0, 2, 1} : channels_last(rank);
  std::optional<AxisOrder> chosen;
  for (const View& operand : operands) {
    bool is_smaller = false;
    for (size_t axis = 0; axis < rank; ++axis) is_smaller = is_smaller || repeats(operand, axis);
    if (is_smaller) continue;
    AxisOrder order = memory_order(operand);
    if (!chosen || order == preferred) chosen = std::move(order);
  }
  return chosen.value_or(builder.is_for_cpu() ? row_major(rank) : channels_last(rank));
}

// Makes sure that the operand can be read in vectors along the result's fastest axis.
void conform(Builder& builder, View& operand, const AxisOrder& order) {
  for (const int64_t axis : std::views::reverse(order)) {
    if (operand.shape[axis] == 1) continue;
    if (operand.strides[axis] <= 1) return;
    View distinct = operand;
    drop_repeats({&distinct, 1});
    operand = broadcast(builder.arrange(distinct, order), operand.shape);
    return;
  }
}

std::optional<float> fold(const Builder& builder, Kind kind, const std::vector<View>& operands,
                          const Activation& activation) {
  std::array<double, 3> values{};
  for (size_t index = 0; index < operands.size(); ++index) {
    const std::optional<float> value = builder.scalar_of(operands[index]);
    if (!value) return std::nullopt;
    values[index] = *value;
  }
  return static_cast<float>(evaluate(activation, evaluate(kind, values)));
}

void emit_elementwise(Builder& builder, Kind kind, std::vector<View> operands,
                      Activation activation = {}) {
  builder.set_result(
      apply(builder, kind, std::move(operands), std::move(activation), builder.result_encoding()));
}

void lower_operation(Builder& builder, const Node& node) {
  auto [kind, activation] = arithmetic_of(builder.graph(), node).value();
  std::vector<View> operands(operand_count(kind));
  for (size_t index = 0; index < operands.size(); ++index) operands[index] = builder.input(index);
  emit_elementwise(builder, kind, std::move(operands), std::move(activation));
}

template <Kind Opposite>
void lower_greater(Builder& builder, const Node& /*node*/) {
  emit_elementwise(builder, Opposite, {builder.input(1), builder.input(0)});
}

// BiasGelu, and FastGelu, whose bias is optional.
template <Function Form>
void lower_gelu_with_bias(Builder& builder, const Node& /*node*/) {
  if (const std::optional<View> bias = builder.optional_input(1)) {
    return emit_elementwise(builder, Kind::add, {builder.input(0), *bias}, {Form});
  }
  emit_elementwise(builder, Kind::identity, {builder.input(0)}, {Form});
}

bool is_operation(const Graph& graph, const Node& node) {
  return arithmetic_of(graph, node).has_value();
}

// Sizes become constants, since they are known when a program is made.
void lower_cast(Builder& builder, const Node& node) {
  const Graph& graph = builder.graph();
  const graph::Tensor& source = graph.tensors[node.input(0)];
  View view;
  if (holds_sizes(source)) {
    const InputSignature& sizes = builder.integers(0);
    view = builder.constant({sizes.integers.begin(), sizes.integers.end()}, sizes.shape);
  } else {
    view = builder.input(0);
  }
  if (graph.tensors[node.outputs[0]].type == graph::ElementType::boolean &&
      source.type != graph::ElementType::boolean) {
    view = apply(builder, Kind::identity, {view}, {Function::is_not_zero});
  }
  builder.set_result(view);
}

bool accepts_cast(const Graph& graph, const Node& node) {
  const graph::Tensor& source = graph.tensors[node.input(0)];
  if (source.type == graph::ElementType::float32 || source.type == graph::ElementType::boolean) {
    return true;
  }
  return source.type == graph::ElementType::int64 && source.shape && source.shape->size() <= 1;
}

bool accepts_clip(const Graph& graph, const Node& node) {
  return std::ranges::all_of(std::array<size_t, 2>{1, 2}, [&](size_t input) {
    const std::span<const float> bound = constant_floats(graph, node, input);
    return node.input(input) == graph::no_tensor || (bound.size() == 1 && !std::isnan(bound[0]));
  });
}

std::optional<Activation> activation_of(const Graph& graph, const Node& node) {
  static const std::unordered_map<std::string_view, Function> plain = {
      {"Sigmoid", Function::sigmoid},   {"Tanh", Function::tanh},
      {"Softplus", Function::softplus}, {"Erf", Function::erf},
      {"Exp", Function::exp},           {"Log", Function::log},
      {"Sin", Function::sin},           {"Cos", Function::cos},
      {"Sqrt", Function::square_root},  {"Reciprocal", Function::reciprocal},
      {"Neg", Function::negate},        {"Abs", Function::absolute},
      {"Floor", Function::floor},       {"Ceil", Function::ceil},
      {"Round", Function::round},       {"IsNaN", Function::is_nan},
      {"Not", Function::is_zero}};
  if (const auto found = plain.find(node.op); found != plain.end()) return {{found->second}};
  if (node.op == "Relu") return Activation::relu();
  if (node.op == "LeakyRelu") return {{Function::leaky, node.attribute("alpha", 0.01F)}};
  if (node.op == "Elu") return {{Function::elu, node.attribute("alpha", 1.0F)}};
  if (node.op == "QuickGelu") return {{Function::quick_gelu, node.attribute("alpha", 1.702F)}};
  if (node.op == "HardSwish") return {{Function::hard_swish, 1.0F / 6, 0.5F}};
  if (node.op == "HardSigmoid") {
    return {{Function::hard_sigmoid, node.attribute("alpha", 0.2F), node.attribute("beta", 0.5F)}};
  }
  if (node.op == "Gelu") {
    const bool is_exact = node.attribute<std::string>("approximate", "none") != "tanh";
    return {{is_exact ? Function::gelu : Function::gelu_tanh}};
  }
  if (node.op == "Pow") {
    const std::span<const float> exponent = constant_floats(graph, node, 1);
    if (exponent.size() != 1 || !constant_shape(graph, node, 1)->empty()) return std::nullopt;
    return exponent[0] == 2 ? std::optional(Activation{Function::square}) : std::nullopt;
  }
  if (node.op != "Clip" || !accepts_clip(graph, node)) return std::nullopt;
  // Clip's bounds were attributes before they were inputs.
  const auto bound = [&](size_t input, std::string_view name, float fallback) {
    const std::span<const float> given = constant_floats(graph, node, input);
    return given.empty() ? node.attribute(name, fallback) : given[0];
  };
  return {{Function::clamp, bound(1, "min", std::numeric_limits<float>::lowest()),
           bound(2, "max", std::numeric_limits<float>::max())}};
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
  emit_elementwise(builder, Kind::multiply_add,
                   {input, builder.constant(std::move(scales), shape),
                    builder.constant(std::move(shifts), shape)});
}

constexpr Operator arithmetic_table[] = {
    {"Add", 2, nullptr, lower_operation},
    {"Sub", 2, nullptr, lower_operation},
    {"Mul", 2, nullptr, lower_operation},
    {"Div", 2, nullptr, lower_operation},
    {"PRelu", 2, nullptr, lower_operation},
    {"Relu", 1, nullptr, lower_operation},
    {"LeakyRelu", 1, nullptr, lower_operation},
    {"Clip", 1, accepts_clip, lower_operation},
    {"Sigmoid", 1, nullptr, lower_operation},
    {"HardSigmoid", 1, nullptr, lower_operation},
    {"HardSwish", 1, nullptr, lower_operation},
    {"Tanh", 1, nullptr, lower_operation},
    {"BatchNormalization", 1, accepts_batch_norm, lower_batch_norm},
};

constexpr Operator functions[] = {
    {"Gelu", 1, nullptr, lower_operation},
    {"Gelu", 1, nullptr, lower_operation, own_domain},
    {"Gelu", 1, nullptr, lower_operation, microsoft_domain},
    {"QuickGelu", 1, nullptr, lower_operation, microsoft_domain},
    {"BiasGelu", 2, nullptr, lower_gelu_with_bias<Function::gelu>, microsoft_domain},
    {"FastGelu", 2, nullptr, lower_gelu_with_bias<Function::gelu_tanh>, microsoft_domain},
    {"Elu", 1, nullptr, lower_operation},
    {"Softplus", 1, nullptr, lower_operation},
    {"Erf", 1, nullptr, lower_operation},
    {"Exp", 1, nullptr, lower_operation},
    {"Log", 1, nullptr, lower_operation},
    {"Sin", 1, nullptr, lower_operation},
    {"Cos", 1, nullptr, lower_operation},
    {"Sqrt", 1, nullptr, lower_operation},
    {"Reciprocal", 1, nullptr, lower_operation},
    {"Neg", 1, nullptr, lower_operation},
    {"Abs", 1, nullptr, lower_operation},
    {"Floor", 1, nullptr, lower_operation},
    {"Ceil", 1, nullptr, lower_operation},
    {"Round", 1, nullptr, lower_operation},
    {"Pow", 2, nullptr, lower_operation},
    {"Min", 2, is_operation, lower_operation},
    {"Max", 2, is_operation, lower_operation},
    {"IsNaN", 1, nullptr, lower_operation},
    {"Not", 1, nullptr, lower_operation},
    {"And", 2, nullptr, lower_operation},
    {"Or", 2, nullptr, lower_operation},
    {"Equal", 2, nullptr, lower_operation},
    {"Less", 2, nullptr, lower_operation},
    {"LessOrEqual", 2, nullptr, lower_operation},
    {"Greater", 2, nullptr, lower_greater<Kind::less>},
    {"GreaterOrEqual", 2, nullptr, lower_greater<Kind::less_or_equal>},
    {"Where", 3, nullptr, lower_operation},
    {"Cast", own_rule, accepts_cast, lower_cast},
};

}  // namespace

std::optional<ElementwiseOperation> arithmetic_of(const Graph& graph, const Node& node) {
  static const std::unordered_map<std::string_view, Kind> kinds = {
      {"Add", Kind::add},
      {"Sub", Kind::subtract},
      {"Mul", Kind::multiply},
      {"Div", Kind::divide},
      {"PRelu", Kind::prelu},
      {"Pow", Kind::power},
      {"Min", Kind::minimum},
      {"Max", Kind::maximum},
      {"And", Kind::minimum},
      {"Or", Kind::maximum},
      {"Equal", Kind::equal},
      {"Less", Kind::less},
      {"LessOrEqual", Kind::less_or_equal},
      {"Where", Kind::select}};
  if (node.has_opaque_data || (!node.domain.empty() && !node.op.ends_with("Gelu"))) {
    return std::nullopt;
  }
  const auto found = kinds.find(node.op);
  if (found == kinds.end() || found->second == Kind::power) {
    if (auto activation = activation_of(graph, node)) return {{Kind::identity, *activation}};
  }
  if (found == kinds.end() || node.inputs.size() != operand_count(found->second)) {
    return std::nullopt;
  }
  return {{found->second}};
}

View apply(Builder& builder, Kind kind, std::vector<View> operands, Activation activation,
           const Encoding& encoding) {
  Shape shape = operands[0].shape;
  for (const View& operand : operands) {
    if (operand.shape != shape) shape = broadcast_shape(shape, operand.shape);
  }
  for (View& operand : operands) {
    if (operand.shape != shape) operand = broadcast(operand, shape);
  }
  if (builder.is_for_cpu() && !encoding.is_quantised()) {
    if (const std::optional<float> value = fold(builder, kind, operands, activation)) {
      return broadcast(builder.constant({*value}, {}), shape);
    }
    drop_repeats(operands);
  }
  const AxisOrder order = choose_order(builder, operands);
  for (View& operand : operands) conform(builder, operand, order);
  View output = builder.allocate(operands[0].shape, order, encoding);
  View result = builder.emit({.work = Elementwise{kind},
                              .inputs = std::move(operands),
                              .output = std::move(output),
                              .activation = std::move(activation)});
  return result.shape == shape ? result : broadcast(result, shape);
}

std::span<const Operator> arithmetic_operators() { return arithmetic_table; }

std::span<const Operator> function_operators() { return functions; }

}  // namespace layerprof::engine
