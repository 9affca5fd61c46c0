// Where a step runs and what it is for. A profile sorts the engine's steps by these.
#pragma once

#include <cstdint>

namespace layerprof::engine {

enum class StepPlace : int32_t { host, device_kernel, device_copy };

enum class StepRole : int32_t {
  compute,   // The work of some nodes, or a change of layout between them.
  copy_in,   // Moves an input towards the GPU.
  copy_out,  // Moves an output back from it.
  launch,    // Starts the GPU's work, and waits to hear that it has ended.
};

}  // namespace layerprof::engine
