// Where a step runs, what it is for and what it holds. A profile shows these.
#pragma once

#include <cstdint>

namespace layerprof::engine {

enum class DeviceKind { cpu, gpu };

enum class StepPlace : int32_t { host, device_kernel, device_copy };

enum class StepRole : int32_t {
  compute,   // The work of some nodes, or a change of layout between them.
  copy_in,   // Moves an input towards the GPU.
  copy_out,  // Moves an output back from it.
  launch,    // Starts the GPU's work, and waits to hear that it has ended.
};

// What a step holds on the processor, in bytes. On a GPU it is not known, and all is 0.
struct StepMemory {
  int64_t output_bytes = 0;  // 0 unless its output is in the workspace.
  int64_t last_reader = 0;   // The last step that needs that output.
  int64_t packed_weight_bytes = 0;
  int64_t workspace_bytes = 0;  // Of all the steps together, with their scratch space.
};

}  // namespace layerprof::engine
