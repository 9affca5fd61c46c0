// Which kernels are worth trying for a convolution on a GPU.
#pragma once

#include <vector>

#include "engine/cuda/convolution.h"

namespace layerprof::engine::cuda {

// The most promising first, which is the default. None if one image is too large for any kernel.
std::vector<Choice> propose_candidates(const ConvShape& problem, const Target& target);

}  // namespace layerprof::engine::cuda
