// Searches ONNX Runtime's own settings for a session: its threads, whether they spin while they
// wait, and how far it optimises the graph.
#pragma once

#include <functional>

#include "collect/onnx/runtime/session.h"
#include "profile/context.h"

namespace layerprof::app {

struct SettingsJob {
  const collect::Runtime& runtime;
  const collect::Model& model;
  const collect::Values& inputs;
  collect::SessionConfig config;
  bool may_change_threads = false;
  // Gives a session with another number of threads the plan that it would have.
  std::function<void(collect::SessionConfig&)> adapt_plan;
  std::function<bool()> is_time_up;
};

// Tries one change at a time, and keeps those that are surely faster. It fills in the settings of
// `recipe`.
void tune_settings(const SettingsJob& job, profile::Recipe& recipe);

}  // namespace layerprof::app
