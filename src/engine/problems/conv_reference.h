// Convolution by its definition, in double precision. Every kernel is checked against this. It is
// exact on whole numbers, so it serves the integer kernels too.
#pragma once

#include <cassert>
#include <cmath>
#include <cstdint>

#include "engine/conv_shape.h"
#include "engine/cpu/kernel.h"

namespace layerprof::engine {

// The rounding error of a sum grows with the square root of its number of terms.
inline double error_growth(const ConvShape& shape) {
  return std::sqrt(static_cast<double>(shape.group_inputs() * shape.taps()));
}

// Interpolates `pixel(row, column)` between the four whole positions around a point.
template <typename Pixel>
double bilinear(const Pixel& pixel, double row, double column) {
  const double top = std::floor(row);
  const double left = std::floor(column);
  const auto along = [&](double line) {
    return std::lerp(pixel(line, left), pixel(line, left + 1), column - left);
  };
  return std::lerp(along(top), along(top + 1), row - top);
}

// Element `index` of the output, before any bias. Images are channels-last, and the weights are in
// ONNX's order. `Array` is anything that can be indexed. With `offset_groups` above 0, the
// convolution is deformable.
template <typename Array>
double reference_output(const ConvShape& shape, const Array& input, const Array& weights,
                        int64_t index, int64_t offset_groups = 0,
                        const cpu::Deformation& deformation = {}) {
  assert(offset_groups == 0 || deformation.offsets != nullptr);
  const WindowAxis& y = shape.y;
  const WindowAxis& x = shape.x;
  const int64_t output_channel = index % shape.out_channels;
  const int64_t pixel = index / shape.out_channels;
  const int64_t first_row = pixel / (y.output * x.output) * y.input;
  const int64_t inputs = shape.group_inputs();
  const int64_t first_input = output_channel / shape.group_outputs() * inputs;

  double sum = 0;
  for (int64_t tap = 0; tap < shape.taps(); ++tap) {
    const int64_t top = pixel / x.output % y.output * y.stride + tap / x.kernel * y.dilation;
    const int64_t left = pixel % x.output * x.stride + tap % x.kernel * x.dilation;
    const auto tap_row = static_cast<double>(top - y.pad_before);
    const auto tap_column = static_cast<double>(left - x.pad_before);
    for (int64_t channel = first_input; channel < first_input + inputs; ++channel) {
      const auto value_at = [&](double row, double column) -> double {
        const bool is_inside = row >= 0 && row < static_cast<double>(y.input) && column >= 0 &&
                               column < static_cast<double>(x.input);
        if (!is_inside) return 0;
        const int64_t place =
            (first_row + static_cast<int64_t>(row)) * x.input + static_cast<int64_t>(column);
        return input[place * shape.in_channels + channel];
      };
      const double weight =
          weights[(output_channel * inputs + channel - first_input) * shape.taps() + tap];
      if (offset_groups == 0) {
        sum += weight * value_at(tap_row, tap_column);
        continue;
      }
      const int64_t sample = channel * offset_groups / shape.in_channels * shape.taps() + tap;
      const float* const offset =
          deformation.offsets + pixel * deformation.offset_stride + 2 * sample;
      const double mask = deformation.mask != nullptr
                              ? deformation.mask[pixel * deformation.mask_stride + sample]
                              : 1;
      sum += weight * mask * bilinear(value_at, tap_row + offset[0], tap_column + offset[1]);
    }
  }
  return sum;
}

}  // namespace layerprof::engine
