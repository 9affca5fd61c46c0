// Joins what CUPTI saw to what ONNX Runtime's profiler saw, so that each node gets its kernels.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "profile/profile.h"

namespace layerprof::collect {

struct DeviceTrace {
  std::optional<profile::Profile> profile;  // It includes the warm-up runs.
  std::string problem;                      // Why there is none, if one was wanted.
  // When each run of the runtime's profile began, on CUPTI's clock.
  std::vector<profile::Nanoseconds> run_starts;
};

// Adds to `nodes` the calls that were made during its runs, each inside the node that made it, and
// the work that they launched. If there is no such work it adds nothing, and returns false.
bool join_device_trace(const DeviceTrace& trace, profile::Profile& nodes);

}  // namespace layerprof::collect
