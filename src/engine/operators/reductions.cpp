// Pooling, and sums over axes.
#include <fmt/format.h>

#include <algorithm>

#include "engine/operators/arithmetic.h"
#include "engine/operators/operators.h"
#include "engine/window.h"
#include "platform/error.h"

namespace layerprof::engine {
namespace {

using graph::Graph;
using graph::Node;
using Integers = std::vector<int64_t>;

// The maximum of quantised values keeps their encoding. Their average is computed in integers if
// its result is quantised too.
View emit_pool(Builder& builder, View image, const Pool& pool) {
  Encoding encoding = image.encoding;
  if (pool.kind != Pool::Kind::max && encoding.is_quantised()) {
    const int64_t most_taps = INT32_MAX / encoding.traits().highest;
    encoding = pool.y.kernel * pool.x.kernel <= most_taps ? builder.result_encoding() : Encoding();
    if (!encoding.is_quantised()) image = builder.convert(image, encoding);
  }
  const Shape shape = {image.shape[0], image.shape[1], pool.y.output, pool.x.output};
  return builder.emit({.work = pool,
                       .inputs = {image},
                       .output = builder.allocate(shape, channels_last(4), encoding)});
}

// From this operator set on, ONNX Runtime has another implementation of AveragePool.
constexpr int opset_of_new_average = 19;

// Whether an average that counts its padding may have a window for which the runtime's divisor is
// not the standard's. It then also depends on the runtime's version and on the number of channels.
bool has_disputed_divisor(const Graph& graph, const Node& node, const Integers& kernel) {
  if (node.attribute<int64_t>("count_include_pad", 0) == 0) return false;
  const bool is_new = graph.opset >= opset_of_new_average;
  const Integers pads = node.attribute("pads", Integers{0, 0, 0, 0});
  const bool has_even_padding =
      pads[1] == pads[2] && !node.attribute<std::string>("auto_pad", "").starts_with("SAME");
  if (is_new && !has_even_padding) return true;

  // The rest are windows that reach past the padding, which takes a stride.
  const bool rounds_up = node.attribute<int64_t>("ceil_mode", 0) != 0;
  const Shape image = known_rank(graph, node, 0) == 4 ? *graph.tensors[node.input(0)].shape
                                                      : Shape(4, graph::unknown_size);
  return std::ranges::any_of(slide_window(node, kernel, image), [&](WindowAxis axis) {
    if (axis.stride == 1) return false;
    const bool is_known = axis.input != graph::unknown_size;
    if (rounds_up) return !is_known || axis.room() % axis.stride != 0;
    if (!is_known) axis.input = 1;
    return is_new && axis.room() < 0;
  });
}

bool accepts_pool(const Graph& graph, const Node& node) {
  const Integers kernel = node.attribute("kernel_shape", Integers{});
  if (kernel.size() != 2 || !has_plain_window(node, kernel) ||
      has_disputed_divisor(graph, node, kernel)) {
    return false;
  }
  const Integers pads = node.attribute("pads", Integers{0, 0, 0, 0});
  return std::max(pads[0], pads[2]) < kernel[0] && std::max(pads[1], pads[3]) < kernel[1];
}

// Like the runtime, the pools take an empty batch but not an empty image.
void check_not_empty(const Shape& image) {
  if (image[0] > 0 && count_elements(image) == 0) {
    throw Error(
        fmt::format("cannot pool {}: only the batch may be empty", graph::format_shape(image)));
  }
}

void lower_pool(Builder& builder, const Node& node) {
  const View image = as_image(builder, builder.input(0));
  check_not_empty(image.shape);
  auto axes = slide_window(node, node.attribute("kernel_shape", Integers{}), image.shape);
  for (WindowAxis& axis : axes) {
    axis.output = pool_outputs(axis, node.attribute<int64_t>("ceil_mode", 0) != 0);
    if (axis.output < 0) {
      throw Error(fmt::format("the input, {}, is too small for the {}x{} window",
                              graph::format_shape(image.shape), axes[0].span(), axes[1].span()));
    }
    // The runtime's older average counts all of a window that is larger than the input.
    if (axis.room() < 0 && builder.graph().opset < opset_of_new_average) {
      axis.pad_after -= axis.room();
    }
  }
  const bool counts_padding = node.attribute<int64_t>("count_include_pad", 0) != 0;
  const Pool::Kind kind = node.op == "MaxPool" ? Pool::Kind::max
                          : counts_padding     ? Pool::Kind::average_with_padding
                                               : Pool::Kind::average;
  builder.set_result(emit_pool(builder, image, {kind, axes[0], axes[1]}));
}

bool accepts_global_pool(const Graph& graph, const Node& node) {
  return known_rank(graph, node, 0) == 4;
}

void lower_global_pool(Builder& builder, const Node& node) {
  const View image = as_image(builder, builder.input(0));
  if (node.op != "ReduceMean") check_not_empty(image.shape);
  const auto whole = [](int64_t size) { return WindowAxis{.input = size, .kernel = size}; };
  const Pool::Kind kind = node.op == "GlobalMaxPool" ? Pool::Kind::max : Pool::Kind::average;
  View result = emit_pool(builder, image, {kind, whole(image.shape[2]), whole(image.shape[3])});
  if (node.attribute<int64_t>("keepdims", 1) == 0) {
    result = builder.reshape(result, {image.shape[0], image.shape[1]});
  }
  builder.set_result(result);
}

// ReduceSum and ReduceMean.
void lower_reduction(Builder& builder, const Node& node) {
  if (is_global_mean(builder.graph(), node)) return lower_global_pool(builder, node);
  const View input = builder.float_input(0);
  const int64_t rank = std::ssize(input.shape);
  Integers axes = axes_of(builder, node);
  if (axes.empty()) {
    if (node.attribute<int64_t>("noop_with_empty_axes", 0) != 0) return builder.set_result(input);
    axes = row_major(rank);
  }
  for (int64_t& axis : axes) axis = resolve_axis(axis, rank);
  const auto is_kept = [&](int64_t axis) { return std::ranges::count(axes, axis) == 0; };

  Sum sum{1};
  Shape shape = input.shape;
  Shape kept_shape;
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (is_kept(axis)) {
      kept_shape.push_back(shape[axis]);
    } else {
      sum.count *= std::exchange(shape[axis], 1);
    }
  }
  AxisOrder order = memory_order(input);
  std::ranges::stable_partition(order, is_kept);
  const View addends = builder.arrange(input, order);
  View result =
      builder.emit({.work = sum, .inputs = {addends}, .output = builder.allocate(shape, order)});
  if (node.op == "ReduceMean") {
    const View count = builder.constant({static_cast<float>(std::max<int64_t>(sum.count, 1))}, {});
    result = apply(builder, Elementwise::Kind::divide, {result, count});
  }
  const bool keeps_axes = node.attribute<int64_t>("keepdims", 1) != 0;
  builder.set_result(keeps_axes ? result : builder.reshape(result, kept_shape));
}

constexpr Operator reduction_table[] = {
    {"MaxPool", 1, accepts_pool, lower_pool},
    {"AveragePool", 1, accepts_pool, lower_pool},
    {"GlobalMaxPool", 1, accepts_global_pool, lower_global_pool},
    {"GlobalAveragePool", 1, accepts_global_pool, lower_global_pool},
    {"ReduceMean", 1, nullptr, lower_reduction},
    {"ReduceSum", 1, nullptr, lower_reduction},
};

}  // namespace

bool is_global_mean(const Graph& graph, const Node& node) {
  const std::span<const int64_t> given = constant_integers(graph, node, 1);
  Integers axes = node.attribute("axes", Integers(given.begin(), given.end()));
  for (int64_t& axis : axes) axis += axis < 0 ? 4 : 0;
  return node.op == "ReduceMean" && known_rank(graph, node, 0) == 4 &&
         (axes == Integers{2, 3} || axes == Integers{3, 2});
}

std::span<const Operator> reduction_operators() { return reduction_table; }

}  // namespace layerprof::engine
