// Convolution, plain and deformable. On a GPU, and in a QDQ model, a matrix product is run as a 1x1
// convolution too.
#include <fmt/format.h>

#include <algorithm>

#include "engine/operators/convolutions.h"
#include "engine/operators/gemm.h"
#include "engine/operators/operators.h"
#include "engine/operators/quantisation.h"
#include "engine/window.h"
#include "platform/error.h"

namespace layerprof::engine {
namespace {

using graph::Graph;
using graph::Node;
using Integers = std::vector<int64_t>;

// DeformConv's inputs, after the image and the weights.
constexpr size_t offsets_input = 2;
constexpr size_t deformable_bias_input = 3;
constexpr size_t mask_input = 4;

// The first input. It stays quantised only if the product is computed in integers.
View multiplicand(Builder& builder, const Node& node) {
  return is_integer_product(builder.graph(), node) ? builder.input(0) : builder.float_input(0);
}

// Fills in what `work` still lacks: the weights' data and, for an integer product, the bias.
View emit_product(Builder& builder, const Node& node, Convolve work, std::vector<View> inputs,
                  const Shape& shape) {
  work.owner = builder.node_id();
  Encoding encoding;
  if (is_integer_product(builder.graph(), node)) {
    read_integer_weights(builder.graph(), node, work);
    encoding = builder.result_encoding();
  } else {
    work.weights.data = constant_floats(builder.graph(), node, 1).data();
  }
  return builder.emit({.work = std::move(work),
                       .inputs = std::move(inputs),
                       .output = builder.allocate(shape, channels_last(shape.size()), encoding)});
}

Convolve describe_convolution(const Graph& graph, const Node& node, const Shape& input,
                              size_t bias_input) {
  const ConvShape problem = convolution_of(graph, node, input);
  const std::span<const float> bias = constant_floats(graph, node, bias_input);
  return {.shape = problem,
          .weights = {.output_stride = problem.group_inputs() * problem.taps(),
                      .input_stride = problem.taps()},
          .bias = {bias.begin(), bias.end()}};
}

Shape output_image(const ConvShape& problem, int64_t channels) {
  return {problem.batch, channels, problem.y.output, problem.x.output};
}

bool accepts_conv(const Graph& graph, const Node& node) { return accepts_filters(graph, node, 2); }

void lower_conv(Builder& builder, const Node& node) {
  const size_t rank = constant_shape(builder.graph(), node, 1)->size();
  const View image = as_image(builder, multiplicand(builder, node), rank);
  const Convolve work = describe_convolution(builder.graph(), node, builder.input_shape(0), 2);
  Shape shape = output_image(work.shape, work.shape.out_channels);
  const View result = emit_product(builder, node, work, {image}, shape);
  if (rank == 3) shape.erase(shape.begin() + 2);
  builder.set_result(rank == 3 ? builder.reshape(result, shape) : result);
}

bool accepts_deform_conv(const Graph& graph, const Node& node) {
  if (!accepts_filters(graph, node, deformable_bias_input) ||
      constant_shape(graph, node, 1)->size() != 4) {
    return false;
  }
  const int64_t channels =
      (*constant_shape(graph, node, 1))[1] * node.attribute<int64_t>("group", 1);
  const auto offset_groups = node.attribute<int64_t>("offset_group", 1);
  return node.input(offsets_input) != graph::no_tensor && offset_groups >= 1 &&
         channels % offset_groups == 0;
}

// The offsets or the mask. They are usually some of a convolution's channels, and are read there.
View sampling_input(Builder& builder, size_t input, std::string_view name, const Shape& expected) {
  const View view = builder.float_input(input);
  if (view.shape != expected) {
    throw Error(fmt::format("expected {} of shape {}, and got {}", name,
                            graph::format_shape(expected), graph::format_shape(view.shape)));
  }
  const Shape matrix = {expected[0] * expected[2] * expected[3], expected[1]};
  std::optional<View> rows = reshaped(transposed(view, channels_last(4)), matrix);
  if (rows && rows->strides[1] == 1 && builder.is_in_arena(view)) return *rows;
  return *reshaped(transposed(as_image(builder, view), channels_last(4)), matrix);
}

void lower_deform_conv(Builder& builder, const Node& node) {
  const View image = as_image(builder, builder.float_input(0));
  Convolve work = describe_convolution(builder.graph(), node, image.shape, deformable_bias_input);
  const ConvShape& problem = work.shape;
  work.offset_groups = node.attribute<int64_t>("offset_group", 1);
  // Samples are located in floats, and fetched through 32-bit indices.
  constexpr int64_t longest_side = 1 << 24;
  if (std::min(problem.y.input, problem.x.input) == 0 ||
      std::max(problem.y.input, problem.x.input) > longest_side ||
      problem.y.input * problem.x.input * problem.in_channels > INT32_MAX) {
    throw Error(fmt::format("cannot sample an image of {}: it is empty or too large",
                            graph::format_shape(image.shape)));
  }
  const int64_t samples = work.offset_groups * problem.taps();
  std::vector<View> inputs = {
      image, sampling_input(builder, offsets_input, "offsets", output_image(problem, 2 * samples))};
  if (node.input(mask_input) != graph::no_tensor) {
    inputs.push_back(sampling_input(builder, mask_input, "a mask", output_image(problem, samples)));
  }
  builder.set_result(emit_product(builder, node, work, std::move(inputs),
                                  output_image(problem, problem.out_channels)));
}

bool accepts_gemm(const Graph& graph, const Node& node) {
  const Shape* const weights = constant_shape(graph, node, 1);
  return weights != nullptr && weights->size() == 2 && count_elements(*weights) > 0;
}

void lower_gemm(Builder& builder, const Node& node) {
  const GemmLayout layout(builder.graph(), node);
  const View rows = layout.rows_of(multiplicand(builder, node));
  const std::optional<std::vector<float>> bias = gemm_bias(builder.graph(), node, layout.columns);
  View result =
      emit_product(builder, node,
                   {.shape = {rows.shape[0], layout.depth, layout.columns},
                    .weights = layout.weights,
                    .bias = bias.value_or(std::vector<float>())},
                   {builder.arrange(rows, row_major(2))}, {rows.shape[0], layout.columns});
  if (!bias && !is_integer_product(builder.graph(), node)) {
    result = add_gemm_addend(builder, node, result);
  }
  builder.set_result(result);
}

constexpr Operator product_table[] = {
    {"Conv", 1, accepts_conv, lower_conv},
    {"DeformConv", all_inputs, accepts_deform_conv, lower_deform_conv},
    {"Gemm", all_inputs, accepts_gemm, lower_gemm},
};

}  // namespace

bool accepts_filters(const Graph& graph, const Node& node, size_t bias_input) {
  const Shape* const weights = constant_shape(graph, node, 1);
  if (weights == nullptr || weights->size() < 3 || count_elements(*weights) == 0) return false;
  const Integers kernel(weights->begin() + 2, weights->end());
  const auto groups = node.attribute<int64_t>("group", 1);
  const Shape* const bias = constant_shape(graph, node, bias_input);
  return groups >= 1 && weights->front() % groups == 0 &&
         (node.input(bias_input) == graph::no_tensor ||
          (bias != nullptr && *bias == Shape{weights->front()})) &&
         node.attribute("kernel_shape", kernel) == kernel && has_plain_window(node, kernel);
}

ConvShape convolution_of(const Graph& graph, const Node& node, const Shape& input) {
  const Shape& weights = *constant_shape(graph, node, 1);
  const auto groups = node.attribute<int64_t>("group", 1);
  if (input.size() != weights.size() || input[1] != weights[1] * groups) {
    throw Error(fmt::format("expected an input with {} channels, and got {}", weights[1] * groups,
                            graph::format_shape(input)));
  }
  const auto [y, x] = slide_window(node, std::span(weights).subspan(2), input);
  if (y.output == 0 || x.output == 0) {
    throw Error(fmt::format("the input, {}, is smaller than the {}x{} window even with its padding",
                            graph::format_shape(input), y.span(), x.span()));
  }
  return {input[0], input[1], weights[0], groups, y, x};
}

View as_image(Builder& builder, const View& view, size_t rank) {
  if (rank == 4) return as_image(builder, view);
  if (view.shape.size() != rank) {
    throw Error(fmt::format("expected an input of {} dimensions, and got {}", rank,
                            graph::format_shape(view.shape)));
  }
  return as_image(builder, *reshaped(view, {view.shape[0], view.shape[1], 1, view.shape[2]}));
}

void lower_integer_matmul(Builder& builder, const Node& node) {
  const GemmLayout layout(builder.graph(), node);
  const View input = builder.input(0);
  const Shape shape = product_shape(input.shape, layout.depth, layout.columns);
  const int64_t rows = count_elements(shape) / layout.columns;
  const View arranged = builder.arrange(input, row_major(shape.size()));
  const View result = emit_product(
      builder, node, {.shape = {rows, layout.depth, layout.columns}, .weights = layout.weights},
      {*reshaped(arranged, {rows, layout.depth})}, {rows, layout.columns});
  builder.set_result(builder.reshape(result, shape));
}

std::span<const Operator> product_operators() { return product_table; }

}  // namespace layerprof::engine
