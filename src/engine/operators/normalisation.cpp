// Softmax, and layer, RMS, instance and group normalisation.
#include <fmt/format.h>

#include <algorithm>

#include "engine/operators/arithmetic.h"
#include "engine/operators/operators.h"
#include "engine/rewrite/rewrite.h"
#include "platform/error.h"

namespace layerprof::engine {
namespace {

using graph::Graph;
using graph::Node;
using Kind = Elementwise::Kind;

// The adjacent axes that form one row.
struct RowAxes {
  int64_t first = 0;
  int64_t end = 0;

  bool contains(int64_t axis) const { return axis >= first && axis < end; }

  int64_t count(const Shape& shape) const {
    return count_elements({shape.begin() + first, shape.begin() + end});
  }

  // The view's own order, but with these axes innermost.
  AxisOrder order_for(const View& view) const {
    AxisOrder order = memory_order(view);
    std::erase_if(order, [&](int64_t axis) { return contains(axis); });
    for (int64_t axis = first; axis < end; ++axis) order.push_back(axis);
    return order;
  }
};

RowAxes axes_from(const Node& node, const View& input, int64_t usual, bool is_one_axis) {
  const int64_t rank = std::ssize(input.shape);
  const int64_t axis = resolve_axis(node.attribute<int64_t>("axis", usual), rank);
  return {axis, is_one_axis ? axis + 1 : rank};
}

void lower_softmax(Builder& builder, const Node& node) {
  constexpr int opset_of_one_axis = 13;
  const bool is_one_axis = builder.graph().opset >= opset_of_one_axis;
  const View input = builder.float_input(0);
  const RowAxes axes = axes_from(node, input, is_one_axis ? -1 : 1, is_one_axis);
  const AxisOrder order = axes.order_for(input);
  builder.set_result(builder.emit({.work = Softmax{axes.count(input.shape)},
                                   .inputs = {builder.dense(input, order)},
                                   .output = builder.allocate(input.shape, order)}));
}

// The operand as one dense row, if it is the same for each row of a tensor of this shape.
std::optional<View> as_row(const std::optional<View>& operand, const Shape& shape, RowAxes axes) {
  if (!operand || broadcast_shape(shape, operand->shape) != shape) return std::nullopt;
  View row = broadcast(*operand, shape);
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (axes.contains(axis)) continue;
    if (shape[axis] != 1 && row.strides[axis] != 0) return std::nullopt;
    row.shape[axis] = 1;
  }
  return is_dense(row, row_major(shape.size())) ? std::optional(row) : std::nullopt;
}

// Where other axes lie inside the normalised one, as a signal's channels lie inside its time, the
// data stays in place, and the arithmetic can join that of the steps that follow.
std::optional<View> normalise_columns(Builder& builder, const View& input, int64_t axis,
                                      float epsilon) {
  const AxisOrder order = memory_order(input);
  const int64_t rows = input.shape[axis];
  const int64_t columns = input.strides[axis];
  constexpr int64_t fewest_columns = 8;
  if (!is_dense(input, order) || rows < 2 || columns < fewest_columns) return std::nullopt;
  const int64_t batch = count_elements(input.shape) / (rows * columns);
  Shape shape = input.shape;
  shape[axis] = 2;
  const View moments = builder.emit(
      {.work = ColumnMoments{epsilon},
       .inputs =
           {{input.buffer, input.offset, {batch, rows, columns}, {rows * columns, columns, 1}}},
       .output = builder.allocate(shape, order)});
  const View centred = apply(builder, Kind::subtract, {input, sliced(moments, axis, 0, 1)});
  return apply(builder, Kind::multiply, {centred, sliced(moments, axis, 1, 1)});
}

View normalise(Builder& builder, const View& input, RowAxes axes, Normalise work,
               std::optional<View> scale, std::optional<View> shift) {
  std::optional<View> result;
  if (work.subtracts_mean && axes.end == axes.first + 1) {
    result = normalise_columns(builder, input, axes.first, work.epsilon);
  }
  if (!result) {
    const AxisOrder order = axes.order_for(input);
    std::vector<View> inputs = {builder.dense(input, order)};
    const auto take = [&](std::optional<View>& operand) {
      const std::optional<View> row = as_row(operand, input.shape, axes);
      if (!row) return false;
      inputs.push_back(*row);
      operand.reset();
      return true;
    };
    work.count = axes.count(input.shape);
    work.has_scale = take(scale);
    work.has_shift = !scale && take(shift);
    result = builder.emit({.work = work,
                           .inputs = std::move(inputs),
                           .output = builder.allocate(input.shape, order)});
  }
  if (scale) result = apply(builder, Kind::multiply, {*result, *scale});
  if (shift) result = apply(builder, Kind::add, {*result, *shift});
  return *result;
}

template <bool SubtractsMean>
void lower_layer_norm(Builder& builder, const Node& node) {
  const View input = builder.float_input(0);
  builder.set_result(
      normalise(builder, input, axes_from(node, input, -1, node.domain == own_domain),
                {.epsilon = node.attribute("epsilon", 1e-5F), .subtracts_mean = SubtractsMean},
                builder.optional_input(1), builder.optional_input(2)));
}

constexpr size_t sum_output = 3;

bool accepts_skip_norm(const Graph& graph, const Node& node) {
  const auto gives = [&](size_t output) {
    return output < node.outputs.size() && node.outputs[output] != graph::no_tensor;
  };
  return have_type(graph, node, {0, 1, 2, 3, 4}, graph::ElementType::float32) &&
         node.input(1) != graph::no_tensor && !gives(1) && !gives(2);
}

template <bool SubtractsMean>
void lower_skip_norm(Builder& builder, const Node& node) {
  View sum = apply(builder, Kind::add, {builder.input(0), builder.input(1)});
  if (const std::optional<View> bias = builder.optional_input(SubtractsMean ? 4 : 3)) {
    sum = apply(builder, Kind::add, {sum, *bias});
  }
  builder.set_result(normalise(
      builder, sum, axes_from(node, sum, -1, true),
      {.epsilon = node.attribute("epsilon", 1e-12F), .subtracts_mean = SubtractsMean},
      builder.optional_input(2), SubtractsMean ? builder.optional_input(3) : std::nullopt));
  builder.set_result(sum, sum_output);
}

// InstanceNormalization has a group for each channel.
void lower_group_norm(Builder& builder, const Node& node) {
  const View input = builder.float_input(0);
  const View scale = builder.float_input(1);
  const View shift = builder.float_input(2);
  const int64_t channels = input.shape.size() >= 2 ? input.shape[1] : 0;
  const auto groups = node.attribute<int64_t>("num_groups", channels);
  if (groups < 1 || channels % groups != 0 || scale.shape != Shape{channels} ||
      shift.shape != scale.shape) {
    throw Error(fmt::format("an input of {} does not suit {} groups and scales of {}",
                            graph::format_shape(input.shape), groups,
                            graph::format_shape(scale.shape)));
  }
  const int64_t length =
      channels / groups * count_elements({input.shape.begin() + 2, input.shape.end()});
  const View grouped = builder.reshape(input, {input.shape[0], groups, length});
  const View normal = builder.reshape(
      normalise(builder, grouped, {2, 3}, {.epsilon = node.attribute("epsilon", 1e-5F)}, {}, {}),
      input.shape);
  Shape each(input.shape.size() - 1, 1);
  each[0] = channels;
  builder.set_result(
      apply(builder, Kind::multiply_add, {normal, *reshaped(scale, each), *reshaped(shift, each)}));
}

// Before this operator set, it had a scale for each group.
bool accepts_group_norm(const Graph& graph, const Node& /*node*/) { return graph.opset >= 21; }

constexpr Operator normalisation_table[] = {
    {"Softmax", 1, nullptr, lower_softmax},
    {"LayerNormalization", 3, nullptr, lower_layer_norm<true>},
    {"LayerNormalization", 3, nullptr, lower_layer_norm<true>, own_domain},
    {"RMSNormalization", 2, nullptr, lower_layer_norm<false>},
    {"RMSNormalization", 3, nullptr, lower_layer_norm<false>, own_domain},
    {"SimplifiedLayerNormalization", 2, nullptr, lower_layer_norm<false>},
    {"SkipLayerNormalization", own_rule, accepts_skip_norm, lower_skip_norm<true>,
     microsoft_domain},
    {"SkipSimplifiedLayerNormalization", own_rule, accepts_skip_norm, lower_skip_norm<false>,
     microsoft_domain},
    {"InstanceNormalization", 3, nullptr, lower_group_norm},
    {"GroupNormalization", 3, accepts_group_norm, lower_group_norm},
};

}  // namespace

std::span<const Operator> normalisation_operators() { return normalisation_table; }

}  // namespace layerprof::engine
