// The sizes of a two-dimensional convolution, whatever its element types.
#pragma once

#include <compare>
#include <cstdint>

namespace layerprof::engine {

// How a window slides along one axis of an image.
struct WindowAxis {
  int64_t input = 1;
  int64_t output = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_before = 0;
  int64_t pad_after = 0;

  // The number of input positions from the window's first tap to its last.
  int64_t span() const { return (kernel - 1) * dilation + 1; }
  // Where the window of output `index` starts in the input; negative in the padding.
  int64_t start(int64_t index) const { return index * stride - pad_before; }
  bool contains(int64_t position) const { return position >= 0 && position < input; }
  // How far the window can slide in the padded input; negative if it does not fit.
  int64_t room() const { return input + pad_before + pad_after - span(); }
  // The number of windows that fit. This is a convolution's `output`; a pool can have one more.
  int64_t whole_windows() const { return room() < 0 ? 0 : room() / stride + 1; }

  auto operator<=>(const WindowAxis&) const = default;
};

// A matrix product is a convolution with a 1x1 image for each row.
struct ConvShape {
  int64_t batch = 1;
  int64_t in_channels = 1;
  int64_t out_channels = 1;
  int64_t groups = 1;
  WindowAxis y;
  WindowAxis x;

  bool is_depthwise() const { return groups == in_channels && groups == out_channels; }
  // A tap is one position in the window.
  int64_t taps() const { return y.kernel * x.kernel; }
  int64_t group_inputs() const { return in_channels / groups; }
  int64_t group_outputs() const { return out_channels / groups; }
  int64_t input_pixels() const { return batch * y.input * x.input; }
  int64_t output_pixels() const { return batch * y.output * x.output; }
  int64_t input_count() const { return input_pixels() * in_channels; }
  int64_t output_count() const { return output_pixels() * out_channels; }
  int64_t weight_count() const { return out_channels * group_inputs() * taps(); }

  // Counted for the textbook algorithm, with a multiply-add as 2.
  double flops() const {
    return 2 * static_cast<double>(output_pixels()) * static_cast<double>(weight_count());
  }

  auto operator<=>(const ConvShape&) const = default;
};

}  // namespace layerprof::engine
