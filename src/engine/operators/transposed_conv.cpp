// ConvTranspose, as an ordinary convolution whose channels are then spread out in space.
#include <fmt/format.h>

#include <algorithm>

#include "engine/operators/convolutions.h"
#include "engine/operators/operators.h"
#include "engine/window.h"
#include "platform/error.h"

namespace layerprof::engine {
namespace {

using graph::Graph;
using graph::Node;
using Integers = std::vector<int64_t>;

constexpr size_t bias_input = 2;
constexpr size_t arranged_input = 3;

void lower_transposed_conv(Builder& builder, const Node& node) {
  const Graph& graph = builder.graph();
  const Shape& weights = *constant_shape(graph, node, 1);
  const View image = as_image(builder, builder.float_input(0), weights.size());
  if (image.shape[1] != weights[0]) {
    throw Error(fmt::format("expected an input with {} channels, and got {}", weights[0],
                            graph::format_shape(builder.input_shape(0))));
  }
  const TransposedAxis y(node, weights, 2);
  const TransposedAxis x(node, weights, 1);
  const auto groups = node.attribute<int64_t>("group", 1);
  const int64_t batch = image.shape[0];
  const int64_t channels = groups * weights[1];
  const ConvShape problem{batch,
                          weights[0],
                          channels * y.stride * x.stride,
                          groups,
                          y.window(image.shape[2]),
                          x.window(image.shape[3])};
  const int64_t height = problem.y.output;
  const int64_t width = problem.x.output;
  const View packed = builder.emit(
      {.work = Convolve{.shape = problem,
                        .weights = {constant_floats(graph, node, arranged_input).data(),
                                    problem.group_inputs() * problem.taps(), problem.taps()},
                        .bias = transposed_conv_bias(graph, node),
                        .owner = builder.node_id()},
       .inputs = {image},
       .output = builder.allocate({batch, problem.out_channels, height, width}, channels_last(4))});

  const View positions =
      transposed(*reshaped(packed, {batch, groups, y.stride, x.stride, weights[1], height, width}),
                 {0, 1, 4, 5, 2, 6, 3});
  View result = builder.reshape(positions, {batch, channels, height * y.stride, width * x.stride});
  result = sliced(result, 2, y.crop_before, y.outputs(image.shape[2]));
  result = sliced(result, 3, x.crop_before, x.outputs(image.shape[3]));
  if (weights.size() == 3) result = *reshaped(result, {batch, channels, result.shape[3]});
  builder.set_result(result);
}

constexpr Operator transposed_conv_table[] = {
    {"ConvTranspose", 1, accepts_transposed_conv, lower_transposed_conv},
};

}  // namespace

TransposedAxis::TransposedAxis(const Node& node, const Shape& weights, size_t axis_from_end) {
  const size_t rank = weights.size() - 2;
  if (axis_from_end > rank) return;
  const size_t axis = rank - axis_from_end;
  const Integers pads = node.attribute("pads", Integers(2 * rank, 0));
  kernel = weights[2 + axis];
  stride = node.attribute("strides", Integers(rank, 1))[axis];
  crop_before = pads[axis];
  crop_after = pads[rank + axis] - node.attribute("output_padding", Integers(rank, 0))[axis];
}

int64_t TransposedAxis::outputs(int64_t inputs) const {
  const int64_t count = (inputs - 1) * stride + kernel - crop_before - crop_after;
  if (inputs < 1 || count < 1) throw Error("the input is too small to leave any output");
  return count;
}

WindowAxis TransposedAxis::window(int64_t inputs) const {
  const int64_t results = std::max(divide_up(crop_before + outputs(inputs), stride), inputs);
  return {.input = inputs,
          .output = results,
          .kernel = taps(),
          .pad_before = taps() - 1,
          .pad_after = results - inputs};
}

bool accepts_transposed_conv(const Graph& graph, const Node& node) {
  const Shape* const weights = constant_shape(graph, node, 1);
  if (weights == nullptr || weights->size() < 3 || count_elements(*weights) == 0) return false;
  const Integers kernel(weights->begin() + 2, weights->end());
  const Integers ones(kernel.size(), 1);
  const Integers strides = node.attribute("strides", ones);
  const Integers added = node.attribute("output_padding", Integers(kernel.size(), 0));
  const auto groups = node.attribute<int64_t>("group", 1);
  if (!has_plain_window(node, kernel) || node.attribute("kernel_shape", kernel) != kernel ||
      node.attribute("dilations", ones) != ones || node.attributes.contains("output_shape") ||
      node.attribute<std::string>("auto_pad", "NOTSET").starts_with("SAME") ||
      added.size() != kernel.size() || groups < 1 || weights->front() % groups != 0) {
    return false;
  }
  for (size_t axis = 0; axis < kernel.size(); ++axis) {
    // With wide gaps between the windows, most of the ordinary convolution's weights would be
    // zeros.
    if (added[axis] < 0 || added[axis] >= strides[axis] || strides[axis] > 2 * kernel[axis]) {
      return false;
    }
  }
  const Shape* const bias = constant_shape(graph, node, bias_input);
  return node.input(bias_input) == graph::no_tensor ||
         (bias != nullptr && *bias == Shape{groups * (*weights)[1]});
}

std::vector<float> transposed_conv_weights(const Graph& graph, const Node& node,
                                           const float* weights) {
  const Shape& shape = *constant_shape(graph, node, 1);
  const TransposedAxis y(node, shape, 2);
  const TransposedAxis x(node, shape, 1);
  const int64_t inputs = shape[0] / node.attribute<int64_t>("group", 1);
  const int64_t outputs = shape[1];
  const int64_t positions = y.stride * x.stride;
  const int64_t taps = y.taps() * x.taps();
  std::vector<float> result(shape[0] * positions * outputs * taps);
  for (int64_t input = 0; input < shape[0]; ++input) {
    for (int64_t output = 0; output < outputs; ++output) {
      for (int64_t row = 0; row < y.kernel; ++row) {
        for (int64_t column = 0; column < x.kernel; ++column) {
          const int64_t position = row % y.stride * x.stride + column % x.stride;
          const int64_t channel = (input / inputs * positions + position) * outputs + output;
          const int64_t tap = taps - 1 - (row / y.stride * x.taps() + column / x.stride);
          result[(channel * inputs + input % inputs) * taps + tap] = *weights++;
        }
      }
    }
  }
  return result;
}

std::vector<float> transposed_conv_bias(const Graph& graph, const Node& node) {
  const Shape& shape = *constant_shape(graph, node, 1);
  const int64_t positions =
      TransposedAxis(node, shape, 2).stride * TransposedAxis(node, shape, 1).stride;
  std::vector<float> result;
  for (std::span<const float> rest = constant_floats(graph, node, bias_input); !rest.empty();
       rest = rest.subspan(shape[1])) {
    for (int64_t position = 0; position < positions; ++position) {
      result.insert(result.end(), rest.begin(), rest.begin() + shape[1]);
    }
  }
  return result;
}

void add_transposed_conv_weights(Graph& graph) {
  for (Node& node : graph.nodes) {
    if (node.op != "ConvTranspose" || !node.domain.empty()) continue;
    const auto* const given =
        reinterpret_cast<const float*>(graph.tensors[node.input(1)].data.data());
    const std::vector<float> weights = transposed_conv_weights(graph, node, given);
    node.inputs.resize(arranged_input, graph::no_tensor);
    node.inputs.push_back(graph.add_tensor(
        {.type = graph::ElementType::float32,
         .shape = Shape{std::ssize(weights)},
         .is_constant = true,
         .data = {reinterpret_cast<const char*>(weights.data()), weights.size() * sizeof(float)}}));
  }
}

std::span<const Operator> transposed_conv_operators() { return transposed_conv_table; }

}  // namespace layerprof::engine
