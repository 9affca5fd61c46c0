// The job of `layerprof tune`: search each layer's precision if that is allowed, and each
// shape's kernels, save the plan, and confirm the gain.
#pragma once

#include <optional>
#include <vector>

#include "app/run.h"
#include "tune/search.h"

namespace layerprof::app {

struct TuneRequest {
  // Its plan is the file to write, by default beside the model. The engine is compared with its
  // other back ends.
  RunRequest run;
  int trials = tune::Limits().trials;
  std::optional<measure::Nanoseconds> time;  // For the search and the confirmation together.
  // The largest relative L2 error of an output. Without it, no layer loses precision.
  std::optional<double> max_error;
  std::filesystem::path samples;  // The folder that the error is measured on.
};

// The plan is saved as the search goes, so an interruption loses very little. Returns the profiles
// of the final comparison: for each shape, the other back ends' and then the engine's.
std::vector<profile::Profile> tune_model(const TuneRequest& request,
                                         const collect::StatusListener& status);

}  // namespace layerprof::app
