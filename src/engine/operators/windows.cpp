// Convolution, the matrix product that is a case of it, and pooling.
#include <fmt/format.h>

#include <algorithm>

#include "engine/operators/operators.h"
#include "engine/window.h"
#include "platform/error.h"

namespace layerprof::engine {
namespace {

using graph::Graph;
using graph::Node;
using Integers = std::vector<int64_t>;

View image_input(Builder& builder) {
  const View image = builder.input(0);
  if (image.shape.size() != 4) {
    throw Error(fmt::format("expected an input of 4 dimensions, and got {}",
                            graph::format_shape(image.shape)));
  }
  return builder.arrange(image, channels_last(4));
}

bool accepts_conv(const Graph& graph, const Node& node) {
  const Shape* const weights = constant_shape(graph, node, 1);
  if (weights == nullptr || weights->size() != 4 || count_elements(*weights) == 0) return false;
  const Integers kernel(weights->begin() + 2, weights->end());
  const auto groups = node.attribute<int64_t>("group", 1);
  const Shape* const bias = constant_shape(graph, node, 2);
  return groups >= 1 && weights->front() % groups == 0 &&
         (bias == nullptr || *bias == Shape{weights->front()}) &&
         node.attribute("kernel_shape", kernel) == kernel && has_plain_window(node, kernel);
}

void lower_conv(Builder& builder, const Node& node) {
  const Shape& weights = *constant_shape(builder.graph(), node, 1);
  const View image = image_input(builder);
  const auto [y, x] = slide_window(node, std::span(weights).subspan(2), image.shape);
  const auto groups = node.attribute<int64_t>("group", 1);
  const ConvProblem problem{image.shape[0], weights[1] * groups, weights[0], groups, y, x};
  if (image.shape[1] != problem.in_channels) {
    throw Error(fmt::format("expected an input with {} channels, and got {}", problem.in_channels,
                            graph::format_shape(image.shape)));
  }
  if (y.output == 0 || x.output == 0) {
    throw Error(fmt::format("the input, {}, is smaller than the {}x{} window even with its padding",
                            graph::format_shape(image.shape), y.span(), x.span()));
  }
  const std::span<const float> bias = constant_floats(builder.graph(), node, 2);
  builder.set_result(builder.emit(
      {.work = Convolve{.problem = problem,
                        .weights = {constant_floats(builder.graph(), node, 1).data(),
                                    weights[1] * problem.taps(), problem.taps()},
                        .bias = {bias.begin(), bias.end()},
                        .owner = builder.node_id()},
       .inputs = {image},
       .output = builder.allocate({problem.batch, problem.out_channels, y.output, x.output},
                                  channels_last(4))}));
}

bool accepts_gemm(const Graph& graph, const Node& node) {
  const Shape* const weights = constant_shape(graph, node, 1);
  return weights != nullptr && weights->size() == 2 && count_elements(*weights) > 0;
}

// beta * C for each column, if C is a constant that is the same for each row.
std::optional<std::vector<float>> gemm_bias(const Graph& graph, const Node& node, int64_t columns) {
  const auto beta = node.attribute<float>("beta", 1);
  if (node.input(2) == graph::no_tensor || beta == 0) return std::vector<float>();
  const std::span<const float> values = constant_floats(graph, node, 2);
  const bool is_row = std::ssize(values) == columns && values.size() > 1 &&
                      constant_shape(graph, node, 2)->back() == columns;
  if (values.size() != 1 && !is_row) return std::nullopt;
  std::vector<float> bias(columns);
  for (int64_t column = 0; column < columns; ++column) {
    bias[column] = beta * values[is_row ? column : 0];
  }
  return bias;
}

void lower_gemm(Builder& builder, const Node& node) {
  const Shape& weights = *constant_shape(builder.graph(), node, 1);
  const bool is_transposed = node.attribute<int64_t>("transB", 0) != 0;
  const int64_t depth = weights[is_transposed ? 1 : 0];
  const int64_t columns = weights[is_transposed ? 0 : 1];
  View rows = builder.input(0);
  if (rows.shape.size() == 2 && node.attribute<int64_t>("transA", 0) != 0) {
    rows = transposed(rows, {1, 0});
  }
  if (rows.shape.size() != 2 || rows.shape[1] != depth) {
    throw Error(fmt::format("expected a matrix with {} columns, and got {}", depth,
                            graph::format_shape(rows.shape)));
  }
  const Shape shape = {rows.shape[0], columns};
  const std::optional<std::vector<float>> bias = gemm_bias(builder.graph(), node, columns);
  View result = builder.emit(
      {.work = Convolve{.problem = {shape[0], depth, columns},
                        .weights = {constant_floats(builder.graph(), node, 1).data(),
                                    is_transposed ? depth : 1, is_transposed ? 1 : columns,
                                    node.attribute<float>("alpha", 1)},
                        .bias = bias.value_or(std::vector<float>()),
                        .owner = builder.node_id()},
       .inputs = {builder.arrange(rows, row_major(2))},
       .output = builder.allocate(shape, row_major(2))});
  if (!bias) {
    View addend = builder.input(2);
    if (broadcast_shape(shape, addend.shape) != shape) throw Error("C is larger than the product");
    addend = builder.arrange(addend, row_major(addend.shape.size()));
    const View beta = builder.constant({node.attribute<float>("beta", 1)}, {});
    result = builder.emit({.work = Elementwise{Elementwise::Kind::multiply_add},
                           .inputs = {broadcast(addend, shape), broadcast(beta, shape), result},
                           .output = builder.allocate(shape, row_major(2))});
  }
  builder.set_result(result);
}

View emit_pool(Builder& builder, const View& image, const Pool& pool) {
  const Shape shape = {image.shape[0], image.shape[1], pool.y.output, pool.x.output};
  return builder.emit(
      {.work = pool, .inputs = {image}, .output = builder.allocate(shape, channels_last(4))});
}

bool accepts_pool(const Graph& graph, const Node& node) {
  const Integers kernel = node.attribute("kernel_shape", Integers{});
  if (!has_plain_window(node, kernel)) return false;
  const Integers pads = node.attribute("pads", Integers{0, 0, 0, 0});
  // From operator set 19, ONNX Runtime departs from the standard in counting uneven padding.
  const bool is_even =
      pads[1] == pads[2] && !node.attribute<std::string>("auto_pad", "").starts_with("SAME");
  if (graph.opset >= 19 && node.attribute<int64_t>("count_include_pad", 0) != 0 && !is_even)
    return false;
  return std::max(pads[0], pads[2]) < kernel[0] && std::max(pads[1], pads[3]) < kernel[1];
}

void lower_pool(Builder& builder, const Node& node) {
  const View image = image_input(builder);
  const auto [y, x] = slide_window(node, node.attribute("kernel_shape", Integers{}), image.shape);
  const bool counts_padding = node.attribute<int64_t>("count_include_pad", 0) != 0;
  const Pool::Kind kind = node.op == "MaxPool" ? Pool::Kind::max
                          : counts_padding     ? Pool::Kind::average_with_padding
                                               : Pool::Kind::average;
  builder.set_result(emit_pool(builder, image, {kind, y, x}));
}

bool accepts_global_pool(const Graph& graph, const Node& node) {
  return known_rank(graph, node, 0) == 4;
}

bool accepts_reduce_mean(const Graph& graph, const Node& node) {
  const std::span<const int64_t> given = constant_integers(graph, node, 1);
  Integers axes = node.attribute("axes", Integers(given.begin(), given.end()));
  for (int64_t& axis : axes) axis += axis < 0 ? 4 : 0;
  return known_rank(graph, node, 0) == 4 && (axes == Integers{2, 3} || axes == Integers{3, 2});
}

void lower_global_pool(Builder& builder, const Node& node) {
  const View image = image_input(builder);
  const auto whole = [](int64_t size) { return WindowAxis{.input = size, .kernel = size}; };
  const Pool::Kind kind = node.op == "GlobalMaxPool" ? Pool::Kind::max : Pool::Kind::average;
  View result = emit_pool(builder, image, {kind, whole(image.shape[2]), whole(image.shape[3])});
  if (node.attribute<int64_t>("keepdims", 1) == 0) {
    result = builder.reshape(result, {image.shape[0], image.shape[1]});
  }
  builder.set_result(result);
}

constexpr Operator operators[] = {
    {"Conv", 1, accepts_conv, lower_conv},
    {"Gemm", all_inputs, accepts_gemm, lower_gemm},
    {"MaxPool", 1, accepts_pool, lower_pool},
    {"AveragePool", 1, accepts_pool, lower_pool},
    {"GlobalMaxPool", 1, accepts_global_pool, lower_global_pool},
    {"GlobalAveragePool", 1, accepts_global_pool, lower_global_pool},
    {"ReduceMean", 1, accepts_reduce_mean, lower_global_pool},
};

}  // namespace

std::span<const Operator> window_operators() { return operators; }

}  // namespace layerprof::engine
