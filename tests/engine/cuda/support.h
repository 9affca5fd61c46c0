// What the tests of the CUDA back end share.
#pragma once

#include <gtest/gtest.h>

#include <cmath>

#include "engine/cpu/backend.h"
#include "engine/cuda/backend.h"
#include "engine/cuda/target.h"
#include "engine/network.h"

extern "C" int64_t simulator_count(const char* what);

namespace layerprof::engine::cuda {

inline constexpr Capacity h100{132, 227 << 10, 50 << 20};
inline constexpr Precision precisions[] = {Precision::tf32, Precision::fp16};

inline Call run_on(Backend& backend, const graph::Graph& graph, const Shape& shape,
                   const Settings& settings = {}) {
  Call call(shape);
  Engine(graph, settings, backend).run(call, {});
  return call;
}

inline std::vector<float> on_processor(const graph::Graph& graph, const Shape& shape) {
  static const std::unique_ptr<Backend> processor = cpu::make_backend(cpu::detect_machine(1));
  return run_on(*processor, graph, shape).result;
}

// With weights that keep the values about 1.
inline TensorId add_convolution(Network& net, TensorId from, const ConvShape& problem,
                                bool has_bias = true) {
  const WindowAxis& y = problem.y;
  const WindowAxis& x = problem.x;
  std::vector<float> weights = net.random.floats(problem.weight_count());
  const float scale = 3 / std::sqrt(static_cast<float>(problem.group_inputs() * problem.taps()));
  for (float& weight : weights) weight *= scale;
  return net.add(
      "Conv",
      {from,
       net.constant({problem.out_channels, problem.group_inputs(), y.kernel, x.kernel}, weights),
       has_bias ? net.constant({problem.out_channels}) : graph::no_tensor},
      {{"group", problem.groups},
       {"strides", Integers{y.stride, x.stride}},
       {"dilations", Integers{y.dilation, x.dilation}},
       {"pads", Integers{y.pad_before, x.pad_before, y.pad_after, x.pad_after}}});
}

inline TensorId add_random_activation(Network& net, TensorId from, int64_t channels) {
  switch (net.random.between(0, 9)) {
    case 0:
      return net.add("Relu", {from});
    case 1:
      return net.add("Clip", {from, net.constant({}, {-0.5F}), net.constant({}, {0.75F})});
    case 2:
      return net.add("LeakyRelu", {from}, {{"alpha", 0.3F}});
    case 3:
      return net.add("PRelu", {from, net.constant({channels, 1, 1})});
    case 4:
      return net.add("Sigmoid", {from});
    case 5:
      return net.add("Mul", {from, net.add("Sigmoid", {from})});
    case 6:
      return net.add("HardSigmoid", {from});
    case 7:
      return net.add("HardSwish", {from});
    case 8:
      return net.add("Tanh", {from});
    default:
      return from;
  }
}

// A convolution with, at random, all that can be fused into it.
inline graph::Graph fused_convolution(const ConvShape& problem, uint32_t seed) {
  Network net;
  net.random = test::Random(seed);
  TensorId last = add_convolution(net, net.input, problem, !net.random.one_in(4));
  if (net.random.one_in(2)) {
    const Shape stored = {problem.batch, problem.y.output, problem.x.output, problem.out_channels};
    const TensorId residual =
        net.add("Transpose", {net.constant(stored)}, {{"perm", Integers{0, 3, 1, 2}}});
    // A constant stays float32; a step's result is stored as the precision says.
    last = net.add("Add", {last, net.random.one_in(2) ? residual : net.add("Relu", {residual})});
  }
  last = add_random_activation(net, last, problem.out_channels);
  // Then the convolution writes the float32 output itself.
  if (net.random.one_in(2)) net.add("Transpose", {last}, {{"perm", Integers{0, 2, 3, 1}}});
  return net.graph;
}

inline Shape input_shape_of(const ConvShape& problem) {
  return {problem.batch, problem.in_channels, problem.y.input, problem.x.input};
}

}  // namespace layerprof::engine::cuda
