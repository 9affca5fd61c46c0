// Pooling, and sums. A large window, as in a global pool, is shared among several threads.
#pragma once

#include <cfloat>
#include <cmath>

#include "engine/cuda/kernels/image.h"

namespace layerprof::engine::cuda {

struct PoolKernel {
  static constexpr const char* name = "layerprof_pool";

  enum class Kind { max, average, average_with_padding, sum };

  // Of some of a window's taps.
  struct Part {
    Quad value;
    int counted_taps;
  };

  int items;
  int sharers;  // How many threads work on one item: a power of two, and at most a block.
  Kind kind;
  ImageItems image;
  Slide y;
  Slide x;
  Divisor window_width;
  Tensor input;
  Tensor output;

  LAYERPROF_KERNEL_CODE void join(Part& part, const Part& other) const {
    LAYERPROF_UNROLLED
    for (int lane = 0; lane < quad_size; ++lane) {
      const bool takes_other =
          other.value[lane] > part.value[lane] || std::isnan(other.value[lane]);
      const float larger = takes_other ? other.value[lane] : part.value[lane];
      part.value[lane] = kind == Kind::max ? larger : part.value[lane] + other.value[lane];
    }
    part.counted_taps += other.counted_taps;
  }

  // A tap that does not exist, or is in the padding, reads the image's first pixel and drops it.
  // With no branch between them, the loads of a batch are in flight together.
  LAYERPROF_KERNEL_CODE Part gather(int item, int sharer) const {
    constexpr int batch = 3;
    const Spot spot = image.locate(item);
    const float neutral = kind == Kind::max ? -INFINITY : 0;
    const int taps = y.input > 0 && x.input > 0 ? y.kernel * x.kernel : 0;
    Part part{splat(neutral), 0};
    access(input, [&](auto source) {
      for (int first = sharer; first < taps; first += batch * sharers) {
        int pixels[batch];
        bool is_inside[batch];
        LAYERPROF_UNROLLED
        for (int offset = 0; offset < batch; ++offset) {
          const int tap = first + offset * sharers;
          int tap_x = 0;
          const int row = y.position(spot.y, window_width.divmod(tap_x, tap));
          const int column = x.position(spot.x, tap_x);
          is_inside[offset] = tap < taps && y.contains(row) && x.contains(column);
          pixels[offset] =
              spot.image * y.input * x.input + (is_inside[offset] ? row * x.input + column : 0);
          // A pool that rounds its size up reaches even beyond the padding.
          const bool counts_as_padding = kind == Kind::average_with_padding && tap < taps &&
                                         row < y.input + y.pad_after &&
                                         column < x.input + x.pad_after;
          part.counted_taps += is_inside[offset] || counts_as_padding ? 1 : 0;
        }
        LAYERPROF_UNROLLED
        for (int offset = 0; offset < batch; ++offset) {
          const Quad value =
              source.load(pixels[offset] * image.channels + spot.channel, spot.count);
          join(part, {chosen(is_inside[offset], value, neutral), 0});
        }
      }
    });
    return part;
  }

  LAYERPROF_KERNEL_CODE void finish(int item, Part whole) const {
    const Spot spot = image.locate(item);
    if (kind == Kind::max && whole.counted_taps == 0) whole.value = splat(-FLT_MAX);
    if (kind != Kind::max && kind != Kind::sum && whole.counted_taps > 0) {
      const float scale = 1 / static_cast<float>(whole.counted_taps);
      LAYERPROF_UNROLLED
      for (float& value : whole.value.values) value *= scale;
    }
    store(output, spot.pixel * image.channels + spot.channel, spot.count, whole.value);
  }
};

}  // namespace layerprof::engine::cuda
