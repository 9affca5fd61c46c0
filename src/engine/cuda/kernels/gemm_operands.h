// The arguments of a tensor-core kernel, whatever its tile.
#pragma once

#include <cutlass/conv/conv2d_problem_size.h>

#include "engine/cuda/kernels/finish.h"

namespace layerprof::engine::cuda {

struct GemmOperands {
  cutlass::conv::Conv2dProblemSize size;  // Of one group, with its channels padded.
  int groups;
  int input_channels;  // Of all the groups.
  int group_outputs;   // Before padding.
  const void* input;
  const void* weights;  // [group][column][tap][channel]
  // A split stores its sums as they are, this many pixels after those of the one before.
  int split_pixels;
  Finish finish;
};

}  // namespace layerprof::engine::cuda
