// The tensor-core kernels that were built. One row of this list feeds the engine, the tuner and the
// tests.
#pragma once

#include <span>

#include "engine/cuda/kernels/gemm_operands.h"
#include "engine/cuda/kernels/tile.h"
#include "engine/cuda/launch.h"

namespace layerprof::engine::cuda {

struct Instance {
  Tile tile;
  KernelCode code;
  // Whether CUTLASS accepts the problem.
  bool (*can_implement)(const cutlass::conv::Conv2dProblemSize&);
  Launch (*prepare)(const KernelCode&, const GemmOperands&);
};

std::span<const Instance> instance_list();

}  // namespace layerprof::engine::cuda
