// A convolution's launches, for one choice of kernel.
//
// In a Choice, "gemm tile 128x64 block 32x3 split 2" is tiles of 128 pixels by 64 channels, steps
// 32 deep with 3 of them in shared memory, and the depth split between 2 blocks.
#pragma once

#include <vector>

#include "engine/cuda/instances.h"
#include "engine/cuda/target.h"
#include "engine/cuda/weights.h"

namespace layerprof::engine::cuda {

inline const Choice depthwise_choice{"depthwise"};

Choice choice_of(const Instance& instance, int64_t splits);

// The problem as CUTLASS sees it: one group, padded, for as many images as one launch may take.
cutlass::conv::Conv2dProblemSize cutlass_size(const ConvShape& problem, const ChannelLayout& layout,
                                              int64_t splits);

bool accepts(const ConvShape& problem, const Choice& choice, const Target& target);

// The rest are for a choice that is accepted.

std::string kernel_name(const ConvShape& problem, const Choice& choice, const Target& target);

int64_t scratch_bytes(const ConvShape& problem, const Choice& choice);

// The step's input has the channels of its ChannelLayout, and its constants are from
// pack_weights().
std::vector<Launch> convolution_launches(const Step& step, const Choice& choice,
                                         const Target& target, const Places& places);

}  // namespace layerprof::engine::cuda
