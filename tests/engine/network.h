// Graphs built by hand for the engine, and a caller to run them.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "engine/engine.h"
#include "engine/support.h"

namespace layerprof::engine {

using graph::TensorId;
using Integers = std::vector<int64_t>;

struct Network {
  Network() {
    graph.opset = 18;
    graph.inputs = {input};
  }

  TensorId constant(const Shape& shape, std::vector<float> values = {}) {
    if (values.empty()) values = random.floats(count_elements(shape));
    return graph.add_tensor(
        {.type = graph::ElementType::float32,
         .shape = shape,
         .is_constant = true,
         .data = {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)}});
  }

  TensorId integers(const Integers& values) {
    return graph.add_tensor(
        {.type = graph::ElementType::int64,
         .shape = Shape{std::ssize(values)},
         .is_constant = true,
         .data = {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(int64_t)}});
  }

  TensorId add(const std::string& op, std::vector<TensorId> inputs,
               decltype(graph::Node::attributes) attributes = {}) {
    const TensorId output = graph.add_tensor(image());
    graph.add_node({.name = op + std::to_string(graph.node_count()),
                    .op = op,
                    .inputs = std::move(inputs),
                    .outputs = {output},
                    .attributes = std::move(attributes)});
    graph.outputs = {output};
    return output;
  }

  TensorId conv(TensorId from, int64_t inputs, int64_t outputs, int64_t side = 3) {
    return add("Conv", {from, constant({outputs, inputs, side, side}), constant({outputs})},
               {{"pads", Integers(4, side / 2)}});
  }

  static graph::Tensor image() {
    return {.type = graph::ElementType::float32, .shape = Shape(4, graph::unknown_size)};
  }

  test::Random random{1};
  graph::Graph graph;
  TensorId input = graph.add_tensor(image());
};

// Has each kind of step, and each kind of fusion.
inline graph::Graph mixed_network() {
  Network net;
  const TensorId stem = net.add("Relu", {net.conv(net.input, 3, 12)});
  const TensorId inner = net.conv(stem, 12, 12, 1);
  const TensorId gated = net.add("Mul", {inner, net.add("Sigmoid", {inner})});
  const TensorId joined = net.add("Add", {stem, net.conv(gated, 12, 12)});
  const TensorId leaked = net.add("PRelu", {joined, net.constant({12, 1, 1})});
  const TensorId scaled = net.add("Mul", {leaked, net.add("GlobalAveragePool", {stem})});
  const TensorId pooled = net.add("MaxPool", {scaled}, {{"kernel_shape", Integers{2, 2}}});
  const TensorId larger =
      net.add("Resize", {pooled, graph::no_tensor, net.constant({4}, {1, 1, 2, 2})},
              {{"mode", std::string("linear")}});
  net.add("DepthToSpace", {net.add("Concat", {larger, larger})}, {{"blocksize", int64_t{2}}});
  return net.graph;
}

struct Call : Caller {
  explicit Call(const Shape& input_shape)
      : shape(input_shape), values(test::Random(5).floats(count_elements(input_shape))) {}

  InputTensor input(size_t /*index*/) override { return {shape, values.data()}; }

  void* output(size_t /*index*/, const Shape& output_shape) override {
    result.resize(count_elements(output_shape));
    return result.data();
  }

  StopFlag stop_flag() const override { return stop; }
  bool wants_times() const override { return records; }

  void take_times(std::span<const StepLabel> labels, std::span<const StepTime> /*times*/,
                  const BandProblem& bands) override {
    for (const StepLabel& label : labels) {
      steps += label.op + '*' + std::to_string(label.sources.size()) + ' ';
      kernels += label.kernel + ' ';
    }
    band_key = bands.key;
  }

  Shape shape;
  std::vector<float> values;
  std::vector<float> result;
  StopFlag stop;
  bool records = true;
  std::string steps;  // Each with the number of its sources.
  std::string kernels;
  std::string band_key;
};

// As a share of the largest expected value. A NaN gives infinity.
inline double relative_error(std::span<const float> actual, std::span<const float> expected) {
  if (actual.size() != expected.size()) return INFINITY;
  float worst = 0;
  float largest = 1e-3F;
  for (size_t index = 0; index < actual.size(); ++index) {
    if (std::isnan(actual[index])) return INFINITY;
    worst = std::max(worst, std::abs(actual[index] - expected[index]));
    largest = std::max(largest, std::abs(expected[index]));
  }
  return worst / largest;
}

}  // namespace layerprof::engine
