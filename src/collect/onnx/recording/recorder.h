// Runs a model under ONNX Runtime's profiler, for as many runs as are wanted.
//
// The runtime holds its events in memory, stops at a million, and cannot be started again. So runs
// are recorded in batches, each in a session of its own.
#pragma once

#include <optional>
#include <vector>

#include "collect/cupti/own_tracing.h"
#include "collect/onnx/plugin/step_recorder.h"
#include "collect/onnx/recording/device_trace.h"
#include "collect/onnx/runtime/session.h"
#include "import/onnxruntime/ort_events.h"
#include "measure/interleave.h"
#include "platform/cleanup.h"

namespace layerprof::collect {

class Recorder {
 public:
  // All of the references must outlive the recorder.
  Recorder(const Runtime& runtime, const Model& model, SessionConfig config, const Feeds& feeds,
           profile::Profile& profile);

  // A measure::Contender. Only measured runs go into the profile.
  measure::Nanoseconds run(measure::RunPurpose purpose);

  // Moves what the runtime still holds into the profile.
  void finish();

  // What CUPTI saw of a provider that uses CUDA. Call it once, after the last finish().
  DeviceTrace take_device_trace();

  // The graph as the runtime optimised it. It cannot be had while a provider compiles nodes.
  std::optional<graph::Graph>& executed_graph() { return executed_graph_; }

  // In its place, the graph as the provider was offered it, and the steps of our own engine.
  std::optional<graph::Graph>& offered_graph() { return offered_graph_; }
  StepResults step_results() const { return steps_ ? steps_->results() : StepResults(); }
  DeviceSteps device_steps() const { return steps_ ? steps_->device_steps() : DeviceSteps(); }

 private:
  struct RecordedRun {
    measure::RunPurpose purpose;
    measure::Nanoseconds time;
  };

  void open_first_session();
  std::optional<graph::Graph> open_and_save(SessionConfig saving);
  measure::Nanoseconds record(measure::RunPurpose purpose);
  size_t batch_capacity() const;
  void keep_measured_runs(import::OrtEvents events, measure::Nanoseconds origin);

  const Runtime& runtime_;
  const Model& model_;
  SessionConfig config_;
  const Feeds& feeds_;
  profile::Profile& profile_;
  import::OrtEventReader reader_;
  TemporaryPath folder_ = TemporaryPath::folder();
  std::optional<StepRecorder> steps_;
  std::optional<cupti::OwnTrace> gpu_;
  DeviceTrace device_trace_;
  std::optional<Session> session_;  // After the folder, since it writes there when destroyed.
  std::optional<graph::Graph> executed_graph_;
  std::optional<graph::Graph> offered_graph_;
  std::vector<RecordedRun> batch_;
  std::optional<int64_t> events_per_run_;
};

}  // namespace layerprof::collect
