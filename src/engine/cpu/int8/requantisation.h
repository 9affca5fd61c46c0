// The scales of quantised steps, worked out once. The arithmetic is ONNX Runtime's on x86,
// operation for operation, so that a model gives the same bytes in the engine as in the runtime's
// exact mode.
#pragma once

#include "engine/cpu/int8/routines.h"
#include "engine/cpu/kernel.h"

namespace layerprof::engine::cpu::int8 {

// `activation` must be none or a clamp.
Rounding rounding_to(const Encoding& encoding, const Activation& activation = {});

Addition addition_of(const Encoding& first, const Encoding& second, const Encoding& result,
                     const Activation& activation);

struct Requantisation {
  // For the step of an integer convolution.
  explicit Requantisation(const Step& step);

  uint8_t input_zero;  // What the padding holds.
  Memory scales;
  Memory shifts;
  Conversion conversion{};
};

// Sums of some adjacent channels, for pixels that are `pixel_step` apart.
struct Sums {
  const int32_t* values;
  int64_t stride;
  int64_t first_pixel;
  int64_t pixels;
  int64_t pixel_step;
  int64_t first_channel;
  int64_t channels;
};

// Turns them into their part of the output, which has `out_channels`.
void write_results(const cpu::Routines& routines, const Operands& operands, int64_t out_channels,
                   const Sums& sums);

}  // namespace layerprof::engine::cpu::int8
