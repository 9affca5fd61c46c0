// NVIDIA's driver, loaded at run time.
#pragma once

#include <cuda.h>

#include <string_view>

namespace layerprof::engine::cuda {

// The header turns some of these names into those of later versions. All are in CUDA 12.0.
// clang-format off
#define LAYERPROF_DRIVER_FUNCTIONS(X)                                                             \
  X(cuCtxPopCurrent) X(cuCtxPushCurrent) X(cuDeviceGet) X(cuDeviceGetAttribute)                   \
  X(cuDeviceGetCount) X(cuDeviceGetName) X(cuDevicePrimaryCtxRelease) X(cuDevicePrimaryCtxRetain) \
  X(cuEventCreate) X(cuEventDestroy) X(cuEventElapsedTime) X(cuFuncSetAttribute)                  \
  X(cuGetErrorString) X(cuGraphAddEventRecordNode) X(cuGraphAddKernelNode)                        \
  X(cuGraphAddMemcpyNode) X(cuGraphCreate) X(cuGraphDestroy) X(cuGraphExecDestroy)                \
  X(cuGraphInstantiateWithFlags) X(cuGraphLaunch) X(cuGraphUpload) X(cuMemAlloc) X(cuMemFree)     \
  X(cuMemFreeHost) X(cuMemGetInfo) X(cuMemHostAlloc) X(cuMemcpyHtoDAsync) X(cuMemsetD32Async)     \
  X(cuModuleGetFunction) X(cuModuleLoadData) X(cuModuleUnload) X(cuStreamCreate)                  \
  X(cuStreamDestroy) X(cuStreamSynchronize)
// clang-format on

struct Driver {
#define LAYERPROF_DECLARE(name) decltype(&::name) name;  // NOLINT(bugprone-macro-parentheses)
  LAYERPROF_DRIVER_FUNCTIONS(LAYERPROF_DECLARE)
#undef LAYERPROF_DECLARE
};

// Throws GpuError if there is no driver or no GPU, or the driver is too old.
const Driver& driver();

// Throws GpuError unless the call succeeded. `doing` completes "the GPU failed while ...".
void check(CUresult result, std::string_view doing);

}  // namespace layerprof::engine::cuda
