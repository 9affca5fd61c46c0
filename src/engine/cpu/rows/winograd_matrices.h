// The matrices of Winograd's F(4, taps) in one dimension, from Lagrange's interpolation.
//
// The planes stand for points: first pairs of opposite ones, then 0 if their number is odd, and
// last infinity. For a tile of inputs d and a filter g,
//
//   output[i] = sum over planes p of output[p][i] * (input[p] . d) * (filter[p] . g)
#pragma once

#include <array>
#include <cstdint>

namespace layerprof::engine::cpu::rows {

struct WinogradMatrices {
  static constexpr int64_t most_planes = 8;
  using Matrix = std::array<std::array<double, most_planes>, most_planes>;

  constexpr explicit WinogradMatrices(int64_t taps) : planes(taps + 3), pairs((planes - 1) / 2) {
    // They are exact in binary, and keep the rounding errors small.
    constexpr std::array<double, 2> two_sizes = {0.625, 1.5};
    constexpr std::array<double, 3> three_sizes = {0.5, 1, 2};
    std::array<double, most_planes> points{};
    for (int64_t pair = 0; pair < pairs; ++pair) {
      points[2 * pair] = pairs == 2 ? two_sizes[pair] : three_sizes[pair];
      points[2 * pair + 1] = -points[2 * pair];
    }
    const int64_t infinity = planes - 1;
    for (int64_t plane = 0; plane < planes; ++plane) {
      // The polynomial that is 0 at all the other points, and its value at this one.
      std::array<double, most_planes>& terms = input[plane];
      terms[0] = 1;
      double value = 1;
      for (int64_t other = 0; other < infinity; ++other) {
        if (other == plane) continue;
        for (int64_t power = infinity; power >= 0; --power) {
          terms[power] = (power > 0 ? terms[power - 1] : 0) - points[other] * terms[power];
        }
        value *= points[plane] - points[other];
      }
      double raised = 1;
      for (int64_t power = 0; power < most_planes && plane != infinity; ++power) {
        output[plane][power] = raised;
        filter[plane][power] = raised / value;
        raised *= points[plane];
      }
    }
    output[infinity][3] = 1;
    filter[infinity][taps - 1] = 1;
  }

  int64_t planes;
  int64_t pairs;
  Matrix input{};
  Matrix filter{};
  Matrix output{};
};

}  // namespace layerprof::engine::cpu::rows
