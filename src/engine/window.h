// Sliding windows: their geometry from an operator's attributes, and which of their taps are inside
// the image.
#pragma once

#include <algorithm>
#include <array>
#include <span>

#include "engine/conv_shape.h"
#include "engine/integer_math.h"
#include "graph/graph.h"

namespace layerprof::engine {

// Whether slide_window() understands a Conv's or a pool's attributes, for this kernel.
bool has_plain_window(const graph::Node& node, std::span<const int64_t> kernel);

// The window along the height and the width of an NCHW image. With a kernel of one dimension, the
// input is NCW and its height counts as 1. An axis's `output` is 0 if no window fits.
std::array<WindowAxis, 2> slide_window(const graph::Node& node, std::span<const int64_t> kernel,
                                       const graph::Shape& image);

// The size of a pool's output, as ONNX Runtime computes it. A window that is larger than the padded
// input, by less than a stride, still gives one output. The result is negative if the window is far
// too large.
int64_t pool_outputs(const WindowAxis& axis, bool rounds_up);

// Whether each output pixel reads all the channels of the input pixel at its own index, and no
// more.
bool reads_in_order(const ConvShape& problem);

struct OutputRange {
  int64_t begin = 0;
  int64_t end = 0;
};

// Those of `outputs` for which both of these taps, and so all between, fall inside the image.
inline OutputRange outputs_inside(const WindowAxis& axis, int64_t first_tap, int64_t last_tap,
                                  OutputRange outputs) {
  const auto first_to_reach = [&](int64_t position, int64_t tap) {
    const int64_t distance = position + axis.pad_before - tap * axis.dilation;
    return divide_up(std::max<int64_t>(distance, 0), axis.stride);
  };
  const int64_t begin = std::clamp(first_to_reach(0, first_tap), outputs.begin, outputs.end);
  return {begin, std::clamp(first_to_reach(axis.input, last_tap), begin, outputs.end)};
}

struct TapRange {
  int64_t first_tap = 0;
  int64_t count = 0;
  int64_t first_position = 0;
};

// The taps of one output's window that fall inside the image.
inline TapRange taps_inside(const WindowAxis& axis, int64_t output) {
  const int64_t start = axis.start(output);
  if (start >= 0 && start + axis.span() <= axis.input) return {0, axis.kernel, start};
  const int64_t first = divide_up(std::max<int64_t>(-start, 0), axis.dilation);
  const int64_t end = std::min(axis.kernel, divide_up(axis.input - start, axis.dilation));
  if (first >= end) return {};
  return {first, end - first, start + first * axis.dilation};
}

}  // namespace layerprof::engine
