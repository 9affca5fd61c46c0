// Copies the windows of a convolution on bytes into the rows of a matrix.
#pragma once

#include "engine/conv_shape.h"
#include "engine/cpu/int8/routines.h"

namespace layerprof::engine::cpu::int8 {

struct WindowRows {
  const ConvShape& problem;
  const uint8_t* input;
  const uint8_t* padding;  // A pixel's worth of the input's zero point.
  void (*gather)(const Runs&);
  int64_t value_bytes;  // Of what `gather` writes for each byte.
  Word* rows;           // Each has room for the vector that `gather` may overshoot by.
  int64_t stride;

  // The windows of `count` output pixels from `first`, over one group, as [tap][input channel].
  void fill(int64_t group, int64_t first, int64_t count) const;
};

}  // namespace layerprof::engine::cpu::int8
