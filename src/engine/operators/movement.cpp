// Operators that only rearrange. Most just change the view, and leave the moving of data to the
// first step that needs another layout: Reshape, Transpose, Reshape is then one copy.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "engine/operators/operators.h"
#include "platform/error.h"

namespace layerprof::engine {
namespace {

using graph::Node;

void lower_identity(Builder& builder, const Node& /*node*/) {
  builder.set_result(builder.input(0));
}

void lower_reshape(Builder& builder, const Node& node) {
  const View input = builder.input(0);
  const std::vector<int64_t>& asked = builder.integers(1).integers;
  const auto refuse = [&] {
    return Error(fmt::format("cannot reshape {} to [{}]", graph::format_shape(input.shape),
                             fmt::join(asked, ", ")));
  };
  Shape shape = asked;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 0 || node.attribute<int64_t>("allowzero", 0) != 0) continue;
    if (axis >= input.shape.size()) throw refuse();
    shape[axis] = input.shape[axis];
  }
  const double count = graph::element_count(input.shape);
  if (const auto open = std::ranges::find(shape, -1); open != shape.end()) {
    *open = 1;
    if (!graph::is_concrete(shape) || graph::element_count(shape) == 0) throw refuse();
    *open = static_cast<int64_t>(count / graph::element_count(shape));
  }
  if (!graph::is_concrete(shape) || graph::element_count(shape) != count) throw refuse();
  builder.set_result(builder.reshape(input, shape));
}

void lower_flatten(Builder& builder, const Node& node) {
  const View input = builder.input(0);
  const int64_t rank = std::ssize(input.shape);
  const auto axis = node.attribute<int64_t>("axis", 1);
  const auto cut = input.shape.begin() + (axis == rank ? rank : resolve_axis(axis, rank));
  builder.set_result(builder.reshape(input, {count_elements(Shape(input.shape.begin(), cut)),
                                             count_elements(Shape(cut, input.shape.end()))}));
}

void lower_squeeze(Builder& builder, const Node& node) {
  const View input = builder.input(0);
  builder.set_result(builder.reshape(input, squeezed_shape(builder, node, input.shape)));
}

void lower_transpose(Builder& builder, const Node& node) {
  const View input = builder.input(0);
  const AxisOrder axes = row_major(input.shape.size());
  const AxisOrder permutation = node.attribute("perm", AxisOrder(axes.rbegin(), axes.rend()));
  if (!std::ranges::is_permutation(permutation, axes)) {
    throw Error(fmt::format("[{}] does not permute the axes of {}", fmt::join(permutation, ", "),
                            graph::format_shape(input.shape)));
  }
  builder.set_result(transposed(input, permutation));
}

bool accepts_depth_to_space(const graph::Graph& /*graph*/, const Node& node) {
  const auto side = node.attribute<int64_t>("blocksize", 0);
  const auto mode = node.attribute<std::string>("mode", "DCR");
  return side >= 1 && side <= (1 << 20) && (mode == "DCR" || mode == "CRD");
}

void lower_depth_to_space(Builder& builder, const Node& node) {
  const View input = builder.input(0);
  const auto side = node.attribute<int64_t>("blocksize", 1);
  if (input.shape.size() != 4 || input.shape[1] % (side * side) != 0) {
    throw Error(fmt::format("expected an image with a multiple of {} channels, and got {}",
                            side * side, graph::format_shape(input.shape)));
  }
  const int64_t batch = input.shape[0];
  const int64_t channels = input.shape[1] / (side * side);
  const int64_t height = input.shape[2];
  const int64_t width = input.shape[3];
  const View blocks =
      node.attribute<std::string>("mode", "DCR") == "DCR"
          ? transposed(builder.reshape(input, {batch, side, side, channels, height, width}),
                       {0, 3, 4, 1, 5, 2})
          : transposed(builder.reshape(input, {batch, channels, side, side, height, width}),
                       {0, 1, 4, 2, 5, 3});
  builder.set_result(builder.reshape(blocks, {batch, channels, height * side, width * side}));
}

void lower_expand(Builder& builder, const Node& /*node*/) {
  const View input = builder.input(0);
  const Shape shape = broadcast_shape(input.shape, builder.integers(1).integers);
  check_size(shape);
  builder.set_result(broadcast(input, shape));
}

void lower_concat(Builder& builder, const Node& node) {
  const Encoding encoding = builder.result_encoding();
  std::vector<View> parts;
  parts.reserve(node.inputs.size());
  for (size_t index = 0; index < node.inputs.size(); ++index) {
    parts.push_back(builder.convert(builder.input(index), encoding));
  }
  Shape shape = parts[0].shape;
  const int64_t axis = resolve_axis(node.attribute<int64_t>("axis", 1), std::ssize(shape));
  AxisOrder order = row_major(shape.size());
  shape[axis] = 0;
  for (const View& part : parts) {
    Shape expected = shape;
    if (part.shape.size() == shape.size()) expected[axis] = part.shape[axis];
    if (part.shape != expected) {
      throw Error(fmt::format("cannot join {} and {} along axis {}",
                              graph::format_shape(parts[0].shape), graph::format_shape(part.shape),
                              axis));
    }
    shape[axis] += part.shape[axis];
    if (!is_dense(part, row_major(shape.size()))) {
      const bool is_image = shape.size() == 4 && (part.strides[3] != 1 || !builder.is_for_cpu());
      order = is_image ? channels_last(4) : memory_order(part);
    }
  }

  const View result = builder.allocate(shape, builder.result_order(order), encoding);
  Copy copy;
  int64_t first = 0;
  for (const View& part : parts) {
    copy.targets.push_back(sliced(result, axis, first, part.shape[axis]));
    first += part.shape[axis];
  }
  builder.set_result(
      builder.emit({.work = std::move(copy), .inputs = std::move(parts), .output = result}));
}

bool has_shape_input(const graph::Graph& /*graph*/, const Node& node) {
  return node.input(1) != graph::no_tensor;
}

constexpr Operator movement_table[] = {
    {"Identity", 1, nullptr, lower_identity},
    {"Reshape", 1, has_shape_input, lower_reshape},
    {"Flatten", 1, nullptr, lower_flatten},
    {"Squeeze", 1, nullptr, lower_squeeze},
    {"Unsqueeze", 1, nullptr, lower_squeeze},
    {"Transpose", 1, nullptr, lower_transpose},
    {"DepthToSpace", 1, accepts_depth_to_space, lower_depth_to_space},
    {"Expand", 1, has_shape_input, lower_expand},
    {"Concat", all_inputs, nullptr, lower_concat},
};

}  // namespace

std::span<const Operator> movement_operators() { return movement_table; }

}  // namespace layerprof::engine
