// The part of `layerprof tune` that --max-error asks for.
#pragma once

#include "app/samples.h"
#include "collect/onnx/runtime/session.h"
#include "collect/runner/runner.h"
#include "tune/precision_search.h"

namespace layerprof::app {

struct PrecisionJob {
  const collect::Runtime& runtime;
  const collect::Model& model;
  collect::SessionConfig config;  // For a session with the engine.
  std::string processor;
  const Samples& samples;
  double max_error = 0;
  measure::Nanoseconds deadline = 0;
};

// Each layer's errors are saved in the user's cache folder as they are measured, so an interrupted
// search resumes, and another limit needs no new one. Throws Error if a sample cannot run, or if
// even the model's own precision is over the limit.
tune::ChosenPrecisions tune_precisions(const PrecisionJob& job,
                                       const collect::StatusListener& status);

}  // namespace layerprof::app
