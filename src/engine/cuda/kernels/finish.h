// The last work on a convolution's sums: residual, activation, and the store. It is the
// epilogue of the tensor-core kernels, and the end of the depthwise one.
#pragma once

#include "engine/cuda/kernels/curve.h"

namespace layerprof::engine::cuda {

struct Finish {
  int pixels = 0;
  int channels = 0;
  const Quad* bias = nullptr;    // Or null. It and the slopes are padded like the weights.
  const Quad* slopes = nullptr;  // Or null, if all are the curve's alpha.
  Curve curve;
  Tensor residual;  // Its data may be null.
  Tensor output;
};

// Where a thread's sums belong. They are a block: in each column, the same quad of channels of
// several pixels.
struct Block {
  int first_pixel;
  int pixel_step;
  int first_channel;
  int channel_step;
  int count;        // How many channels of the group exist from the first on; at least 1.
  int padded_quad;  // The first's index in the bias and the slopes.

  LAYERPROF_KERNEL_CODE bool has(int column) const { return column * channel_step < count; }
  // How many channels further on a column is. A column that does not exist repeats the first:
  // reading twice is cheaper than a branch, which would make each load wait for the one before.
  LAYERPROF_KERNEL_CODE int shift(int column) const {
    return has(column) ? column * channel_step : 0;
  }
  LAYERPROF_KERNEL_CODE int quad(int column) const {
    return padded_quad + shift(column) / quad_size;
  }
};

// The sums start from the bias, so that loading it overlaps with the multiplications.
LAYERPROF_KERNEL_CODE Quad bias_of(const Finish& finish, const Block& block, int column = 0) {
  return finish.bias != nullptr ? finish.bias[block.quad(column)] : splat(0);
}

// Sums for pixels and channels beyond the last are dropped.
template <int Columns, int Rows>
LAYERPROF_KERNEL_CODE void finish_block(const Finish& finish, const Block& block,
                                        Quad (&sums)[Columns][Rows]) {
  const auto pixel_of = [&](int row) { return block.first_pixel + row * block.pixel_step; };
  if (finish.residual.data != nullptr) {
    access(finish.residual, [&](auto residual) {
      LAYERPROF_UNROLLED
      for (int column = 0; column < Columns; ++column) {
        const int shift = block.shift(column);
        LAYERPROF_UNROLLED
        for (int row = 0; row < Rows; ++row) {
          const int pixel = pixel_of(row) < finish.pixels ? pixel_of(row) : finish.pixels - 1;
          sums[column][row] += residual.load(pixel * finish.channels + block.first_channel + shift,
                                             block.count - shift);
        }
      }
    });
  }
  LAYERPROF_UNROLLED
  for (int column = 0; column < Columns; ++column) {
    if (!block.has(column)) break;
    const int shift = column * block.channel_step;
    const Quad slopes =
        finish.slopes != nullptr ? finish.slopes[block.quad(column)] : splat(finish.curve.alpha);
    activate(finish.curve, slopes, sums[column]);
    access(finish.output, [&](auto output) {
      LAYERPROF_UNROLLED
      for (int row = 0; row < Rows; ++row) {
        if (pixel_of(row) >= finish.pixels) continue;
        output.store(pixel_of(row) * finish.channels + block.first_channel + shift,
                     block.count - shift, sums[column][row]);
      }
    });
  }
}

// One quad of one pixel, of a convolution with one group or of a depthwise one.
LAYERPROF_KERNEL_CODE Block single_quad(const Finish& finish, int pixel, int quad) {
  return {pixel, 0, quad * quad_size, 0, finish.channels - quad * quad_size, quad};
}

}  // namespace layerprof::engine::cuda
