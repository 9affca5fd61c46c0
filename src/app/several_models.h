// `layerprof run A.onnx B.onnx`: several models, timed in turns on the same inputs, and each
// compared with the first.
#pragma once

#include "app/run.h"

namespace layerprof::app {

// One profile for each shape, model and back end, in that order.
std::vector<profile::Profile> run_several_models(const RunRequest& request,
                                                 const collect::StatusListener& status);

}  // namespace layerprof::app
