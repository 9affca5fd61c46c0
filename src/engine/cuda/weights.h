// How a convolution's channels are padded and grouped for the GPU, and its constants packed to
// match. It depends on no choice of kernel, so one copy of the weights serves them all.
#pragma once

#include <cstddef>
#include <vector>

#include "engine/cuda/target.h"
#include "engine/program.h"

namespace layerprof::engine::cuda {

// Tensor cores fetch their operands this many bytes at a time.
inline constexpr int64_t fetch_bytes = 16;

// CUTLASS's walk over an input of few channels counts its bits in an int.
inline constexpr int64_t most_few_channel_elements = (int64_t{1} << 26) - 1;

struct ChannelLayout {
  ChannelLayout(const ConvShape& problem, Precision precision);

  // Narrow groups are merged, with zeros for the weights between them, until they fill a tile.
  int64_t groups = 1;
  // Of one of those groups. Only a single group is ever padded with zeros on the input's side.
  int64_t inputs = 0;
  int64_t outputs = 0;
  int64_t padded_outputs = 0;
  bool has_few_channels = false;

  int64_t input_channels() const { return groups * inputs; }

  // The constants are the bias, the slopes and the weights, in one block.
  int64_t slopes_offset = 0;
  int64_t weights_offset = 0;
  int64_t constant_bytes = 0;
};

// `step` is a Convolve.
std::vector<std::byte> pack_weights(const Step& step, Precision precision);

}  // namespace layerprof::engine::cuda
