// Operators that pick a part of a tensor. They only change the view.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "engine/operators/operators.h"
#include "platform/error.h"

namespace layerprof::engine {
namespace {

using graph::Graph;
using graph::Node;
using Integers = std::vector<int64_t>;

constexpr size_t axes_input = 3;
constexpr size_t steps_input = 4;

// Views cannot run backwards.
bool accepts_slice(const Graph& graph, const Node& node) {
  if (node.input(1) == graph::no_tensor || node.input(2) == graph::no_tensor) return false;
  if (node.input(steps_input) == graph::no_tensor) return true;
  const std::span<const int64_t> steps = constant_integers(graph, node, steps_input);
  return !steps.empty() && std::ranges::min(steps) >= 1;
}

void lower_slice(Builder& builder, const Node& node) {
  View view = builder.input(0);
  const Integers& starts = builder.integers(1).integers;
  const Integers& ends = builder.integers(2).integers;
  const auto given_or = [&](size_t input, const Integers& fallback) {
    return node.input(input) != graph::no_tensor ? builder.integers(input).integers : fallback;
  };
  const Integers axes = given_or(axes_input, row_major(starts.size()));
  const Integers steps = given_or(steps_input, Integers(starts.size(), 1));
  if (ends.size() != starts.size() || axes.size() != starts.size() ||
      steps.size() != starts.size()) {
    throw Error("its starts, ends, axes and steps differ in length");
  }
  for (size_t index = 0; index < starts.size(); ++index) {
    const int64_t axis = resolve_axis(axes[index], std::ssize(view.shape));
    const int64_t first = resolve_bound(starts[index], view.shape[axis]);
    const int64_t length = resolve_bound(ends[index], view.shape[axis]) - first;
    view =
        sliced(view, axis, first, length > 0 ? (length - 1) / steps[index] + 1 : 0, steps[index]);
  }
  builder.set_result(view);
}

bool accepts_split(const Graph& /*graph*/, const Node& node) {
  return std::ranges::count(node.outputs, graph::no_tensor) == 0;
}

Integers split_sizes(Builder& builder, const Node& node, int64_t total) {
  Integers sizes = node.input(1) != graph::no_tensor ? builder.integers(1).integers
                                                     : node.attribute("split", Integers{});
  const int64_t parts = std::ssize(node.outputs);
  if (sizes.empty()) {
    sizes.assign(parts, divide_up(total, parts));
    if (node.attributes.contains("num_outputs")) sizes.back() -= sizes.front() * parts - total;
  }
  int64_t left = total;
  for (const int64_t size : sizes) left = size >= 0 && size <= left ? left - size : -1;
  if (left != 0 || std::ssize(sizes) != parts) {
    throw Error(fmt::format("cannot split an axis of {} into {} parts of [{}]", total, parts,
                            fmt::join(sizes, ", ")));
  }
  return sizes;
}

void lower_split(Builder& builder, const Node& node) {
  const View view = builder.input(0);
  const int64_t axis = resolve_axis(node.attribute<int64_t>("axis", 0), std::ssize(view.shape));
  const Integers sizes = split_sizes(builder, node, view.shape[axis]);
  int64_t first = 0;
  for (size_t part = 0; part < sizes.size(); ++part) {
    builder.set_result(sliced(view, axis, first, sizes[part]), part);
    first += sizes[part];
  }
}

// Only with one index, which is how exporters write x[:, 2].
bool accepts_gather(const Graph& graph, const Node& node) {
  return known_rank(graph, node, 1) == 0;
}

void lower_gather(Builder& builder, const Node& node) {
  View view = builder.input(0);
  const int64_t axis = resolve_axis(node.attribute<int64_t>("axis", 0), std::ssize(view.shape));
  const Integers& index = builder.integers(1).integers;
  if (index.size() != 1) throw Error("expected exactly one index");
  view = sliced(view, axis, resolve_axis(index[0], view.shape[axis]), 1);
  view.shape.erase(view.shape.begin() + axis);
  view.strides.erase(view.strides.begin() + axis);
  builder.set_result(view);
}

constexpr Operator slice_table[] = {
    {"Slice", 1, accepts_slice, lower_slice},
    {"Split", 1, accepts_split, lower_split},
    {"Gather", 1, accepts_gather, lower_gather},
};

}  // namespace

std::span<const Operator> slice_operators() { return slice_table; }

}  // namespace layerprof::engine
