// The entry points of our own kernels.
#include "engine/cuda/kernels/loops.h"

namespace layerprof::engine::cuda {
namespace {

template <typename Kernel>
__device__ __forceinline__ void run_items(const Kernel& kernel) {
  const int item = static_cast<int>(blockIdx.x * loop_block_threads + threadIdx.x);
  if (item < kernel.items) kernel(item);
}

}  // namespace

#define LAYERPROF_ENTRY extern "C" __global__ __launch_bounds__(loop_block_threads, 4) void

LAYERPROF_ENTRY layerprof_depthwise(const DepthwiseKernel kernel) { run_items(kernel); }

LAYERPROF_ENTRY layerprof_elementwise(const ElementwiseKernel kernel) { run_items(kernel); }

LAYERPROF_ENTRY layerprof_join_splits(const JoinSplitsKernel kernel) { run_items(kernel); }

LAYERPROF_ENTRY layerprof_resample(const ResampleKernel kernel) { run_items(kernel); }

// Neighbouring threads take neighbouring items, so that their loads are adjacent. Threads that
// share an item combine their results in pairs.
LAYERPROF_ENTRY layerprof_pool(const PoolKernel kernel) {
  __shared__ PoolKernel::Part parts[loop_block_threads];
  const int thread = static_cast<int>(threadIdx.x);
  const int block_items = loop_block_threads / kernel.sharers;
  const int sharer = thread / block_items;
  const int item = static_cast<int>(blockIdx.x) * block_items + thread % block_items;
  PoolKernel::Part part{};
  if (item < kernel.items) part = kernel.gather(item, sharer);
  for (int half = kernel.sharers / 2; half > 0; half /= 2) {
    if (sharer >= half && sharer < 2 * half) parts[thread] = part;
    __syncthreads();
    if (sharer < half) kernel.join(part, parts[thread + half * block_items]);
  }
  if (item < kernel.items && sharer == 0) kernel.finish(item, part);
}

}  // namespace layerprof::engine::cuda
