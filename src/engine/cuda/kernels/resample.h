// Resize: each output pixel blends up to four of the input's.
#pragma once

#include "engine/cuda/kernels/image.h"

namespace layerprof::engine::cuda {

struct ResampleKernel {
  static constexpr const char* name = "layerprof_resample";

  struct Tap {
    int first;
    int second;
    float second_weight;
  };

  int items;
  ImageItems image;
  int input_height;
  int input_width;
  const Tap* rows;
  const Tap* columns;
  Tensor input;
  Tensor output;

  template <typename Fetch>
  LAYERPROF_KERNEL_CODE static Quad blend(const Tap& tap, const Fetch& fetch) {
    Quad value = fetch(tap.first);
    if (tap.second == tap.first) return value;
    const Quad second = fetch(tap.second);
    LAYERPROF_UNROLLED
    for (int lane = 0; lane < quad_size; ++lane) {
      value[lane] = value[lane] * (1 - tap.second_weight) + second[lane] * tap.second_weight;
    }
    return value;
  }

  LAYERPROF_KERNEL_CODE void operator()(int item) const {
    const Spot spot = image.locate(item);
    const Quad value = blend(rows[spot.y], [&](int row) {
      return blend(columns[spot.x], [&](int column) {
        const int pixel = (spot.image * input_height + row) * input_width + column;
        return load(input, pixel * image.channels + spot.channel, spot.count);
      });
    });
    store(output, spot.pixel * image.channels + spot.channel, spot.count, value);
  }
};

}  // namespace layerprof::engine::cuda
