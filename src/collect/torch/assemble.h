// Builds a profile from what the Python package recorded.
#pragma once

#include <vector>

#include "collect/torch/manifest.h"
#include "profile/clock_run.h"

namespace layerprof::collect {

struct TorchRecording {
  profile::Profile profile;
  // Only if Kineto did not run. The profile then has layers and no times yet.
  std::vector<profile::ClockRun> clock_runs;
};

// Throws Error if a trace cannot be read.
TorchRecording assemble_recording(const Manifest& manifest);

}  // namespace layerprof::collect
