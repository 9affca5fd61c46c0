// Operators that fill in constants: Pad, Trilu and ConstantOfShape.
#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "engine/operators/arithmetic.h"
#include "engine/operators/operators.h"
#include "platform/error.h"

namespace layerprof::engine {
namespace {

using graph::Graph;
using graph::Node;
using Integers = std::vector<int64_t>;

constexpr size_t value_input = 2;
constexpr size_t pad_axes_input = 3;

// A reflection is copied one index at a time, so it must be known to be short.
bool accepts_pad(const Graph& graph, const Node& node) {
  constexpr int64_t longest_reflection = 32;
  if (node.input(1) == graph::no_tensor ||
      !have_type(graph, node, {0}, graph::ElementType::float32)) {
    return false;
  }
  const auto mode = node.attribute<std::string>("mode", "constant");
  if (mode == "constant") return true;
  const std::span<const int64_t> pads = constant_integers(graph, node, 1);
  return !pads.empty() && std::ranges::min(pads) >= 0 &&
         (mode == "edge" || (mode == "reflect" && std::ranges::max(pads) <= longest_reflection));
}

// `filler` is the constant, unless the mode is another.
View pad_axis(Builder& builder, View input, size_t axis, int64_t before, int64_t after,
              std::string_view mode, const View& filler) {
  constexpr int64_t longest = int64_t{1} << 40;
  const bool is_absurd = std::min(before, after) < -longest || std::max(before, after) > longest;
  const int64_t size =
      is_absurd ? -1
                : input.shape[axis] + std::min<int64_t>(before, 0) + std::min<int64_t>(after, 0);
  const int64_t needed = mode == "reflect" ? std::max(before, after) + 1 : mode == "edge" ? 1 : 0;
  if (size < needed) {
    throw Error(
        fmt::format("cannot pad an axis of {} by {} and {}", input.shape[axis], before, after));
  }
  input = sliced(input, axis, std::max<int64_t>(-before, 0), size);
  before = std::max<int64_t>(before, 0);
  after = std::max<int64_t>(after, 0);
  if (before + after == 0) return input;

  Shape shape = input.shape;
  shape[axis] += before + after;
  Step step{.output = builder.allocate(shape, memory_order(input))};
  Copy copy;
  const auto fill = [&](int64_t first, int64_t count, const View& source) {
    const View& target = copy.targets.emplace_back(sliced(step.output, axis, first, count));
    step.inputs.push_back(broadcast(source, target.shape));
  };
  fill(before, size, input);
  if (mode == "reflect") {
    for (int64_t at = 1; at <= before; ++at) fill(before - at, 1, sliced(input, axis, at, 1));
    for (int64_t at = 1; at <= after; ++at) {
      fill(before + size - 1 + at, 1, sliced(input, axis, size - 1 - at, 1));
    }
  } else {
    fill(0, before, mode == "edge" ? sliced(input, axis, 0, 1) : filler);
    fill(before + size, after, mode == "edge" ? sliced(input, axis, size - 1, 1) : filler);
  }
  step.work = std::move(copy);
  return builder.emit(std::move(step));
}

void lower_pad(Builder& builder, const Node& node) {
  View view = builder.float_input(0);
  const Integers& pads = builder.integers(1).integers;
  const Integers axes = node.input(pad_axes_input) != graph::no_tensor
                            ? builder.integers(pad_axes_input).integers
                            : row_major(view.shape.size());
  if (pads.size() != 2 * axes.size()) throw Error("expected two pads for each axis");
  const std::span<const float> value = constant_floats(builder.graph(), node, value_input);
  const View filler = builder.constant({value.empty() ? 0 : value[0]}, {});
  const auto mode = node.attribute<std::string>("mode", "constant");
  for (size_t index = 0; index < axes.size(); ++index) {
    const int64_t after = pads[axes.size() + index];
    if (pads[index] == 0 && after == 0) continue;
    const int64_t axis = resolve_axis(axes[index], std::ssize(view.shape));
    view = pad_axis(builder, view, axis, pads[index], after, mode, filler);
  }
  builder.set_result(view);
}

void lower_triangle(Builder& builder, const Node& node) {
  const View input = builder.float_input(0);
  const Integers shift =
      node.input(1) != graph::no_tensor ? builder.integers(1).integers : Integers{0};
  constexpr int64_t longest_side = 1 << 22;  // Floats hold the indices exactly.
  if (input.shape.size() < 2 || shift.size() != 1 ||
      std::max(input.shape.back(), input.shape.end()[-2]) > longest_side) {
    throw Error(fmt::format("cannot take a triangle of {}", graph::format_shape(input.shape)));
  }
  const auto counting = [&](int64_t first, const Shape& shape) {
    std::vector<float> values(count_elements(shape));
    std::iota(values.begin(), values.end(), static_cast<float>(first));
    return builder.constant(std::move(values), shape);
  };
  std::vector<View> compared = {
      counting(0, {1, input.shape.back()}),
      counting(std::clamp(shift[0], -longest_side, longest_side), {input.shape.end()[-2], 1})};
  if (node.attribute<int64_t>("upper", 1) != 0) std::ranges::reverse(compared);
  const View is_kept = apply(builder, Elementwise::Kind::less_or_equal, compared);
  builder.set_result(
      apply(builder, Elementwise::Kind::select, {is_kept, input, builder.constant({0}, {})}));
}

// The plugin gives the attribute, which is a tensor of one element, as a number.
void lower_constant_of_shape(Builder& builder, const Node& node) {
  const Shape& shape = builder.integers(0).integers;
  check_size(shape);
  builder.set_result(broadcast(builder.constant({node.attribute("value", 0.0F)}, {}), shape));
}

constexpr Operator padding_table[] = {
    {"Pad", 1, accepts_pad, lower_pad},
    {"Trilu", 1, nullptr, lower_triangle},
    {"ConstantOfShape", 0, nullptr, lower_constant_of_shape},
};

}  // namespace

std::span<const Operator> padding_operators() { return padding_table; }

}  // namespace layerprof::engine
