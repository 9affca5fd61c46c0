// What to record.
#pragma once

#include <cstdint>

namespace layerprof::cupti {

// Plain numbers, since the recorder reads it from a file as it is.
struct Settings {
  bool gpu_work = true;
  bool runtime_calls = true;
  bool driver_calls = true;
  bool concurrent_kernels = true;  // If not, CUPTI runs kernels one at a time.
  // Whether NVTX, start-up, cudaProfilerStart and cudaProfilerStop are handled.
  bool whole_program = true;
  bool from_start = true;  // If not, recording waits for cudaProfilerStart.
  bool child_processes = false;
  // Uses CLOCK_REALTIME for timestamps, rather than CUPTI's clock, which differs between systems.
  bool real_time_clock = false;
  uint64_t device_buffer_bytes = 0;  // With 0, CUPTI's own choice.
};

}  // namespace layerprof::cupti
