// The back ends that a request names, and how cases are measured on them.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "app/run.h"
#include "collect/onnx/onnx_runner.h"
#include "collect/runner/sweep.h"

namespace layerprof::app {

// One model's plain session on each back end.
using PlainSessions = std::vector<std::shared_ptr<collect::PlainSession>>;

class OnnxBackends {
 public:
  // The request must outlive it.
  explicit OnnxBackends(const RunRequest& request);

  const collect::Runtime& runtime() const { return runtime_; }
  collect::OnnxCase::Load load() const;
  // The first back end's settings, but for the runtime's own provider on the processor.
  collect::SessionConfig plain_config() const;

  // A context for each back end, which is `common` with the back end filled in.
  std::vector<profile::Context> describe(const profile::Context& common) const;

  // They are not opened yet. See PlainSession for `remedy`.
  PlainSessions make_sessions(const collect::Model& model, const std::string& remedy) const;
  collect::Runners make_runners(const std::shared_ptr<collect::OnnxCase>& onnx_case,
                                const PlainSessions& sessions) const;

  // Sweeps the cases, takes out the profiler's cost, and adds this machine's ceilings.
  std::vector<profile::Profile> measure(std::span<const collect::SweepCase> cases,
                                        const collect::StatusListener& status) const;

 private:
  const RunRequest& request_;
  collect::Runtime runtime_ = collect::Runtime::load();
  std::vector<Backend> backends_;
};

// In the order of the model's inputs.
std::vector<profile::NamedShape> list_inputs(const graph::Graph& graph,
                                             const std::map<std::string, graph::Shape>& shapes);

}  // namespace layerprof::app
