// A GPU, as the engine's back end.
#pragma once

#include "engine/gpu.h"

namespace layerprof::engine::cuda {

// Throws GpuError if there is no such GPU, or if it or its driver is too old.
std::unique_ptr<Gpu> make_backend(const GpuRequest& request);

}  // namespace layerprof::engine::cuda
