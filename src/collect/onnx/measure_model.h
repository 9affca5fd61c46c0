// Measures one model at one shape: plain and profiled runs, interleaved, on each back end.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "collect/onnx/inputs/input_shapes.h"
#include "collect/onnx/plugin/step_recorder.h"
#include "collect/onnx/recording/device_trace.h"
#include "collect/onnx/runtime/session.h"
#include "measure/interleave.h"
#include "profile/profile.h"

namespace layerprof::collect {

// The model cannot be run at this shape, though it may be at others.
class ShapeError : public Error {
 public:
  using Error::Error;
};

struct Recording {
  profile::Profile profile;              // Its sites know nothing of layers yet.
  std::optional<graph::Graph> executed;  // As the runtime optimised it, if it could be saved.
  std::optional<graph::Graph> offered;  // If not: as it was before a provider compiled parts of it.
  StepResults step_results;
  // Work on a GPU is not yet in the profile, whose sites are all nodes.
  DeviceSteps device_steps;
  DeviceTrace device_trace;
};

struct Measurement {
  graph::Graph graph;                 // The model's, with its shapes.
  std::vector<Recording> recordings;  // One for each back end.
};

// Told in a few words what is being done.
using StatusListener = std::function<void(std::string_view)>;

// `data` holds the inputs that the user supplied. The budget's time is for each back end.
Measurement measure_model(const Runtime& runtime, const Model& model,
                          std::span<const SessionConfig> backends, const ShapeCase& shapes,
                          const Inputs& data, measure::Budget budget, const StatusListener& status);

}  // namespace layerprof::collect
