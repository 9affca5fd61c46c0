// The Runner for ONNX models: on ONNX Runtime's own providers, or on our engine through the plugin.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "collect/onnx/inputs/input_shapes.h"
#include "collect/onnx/plain_session.h"
#include "collect/onnx/recording/observed_shapes.h"
#include "collect/onnx/recording/recorder.h"
#include "collect/runner/runner.h"
#include "platform/memory.h"

namespace layerprof::collect {

// A model with the inputs of one case, which all of its back ends share.
class OnnxCase {
 public:
  struct Load {
    int64_t backends = 1;
    bool uses_device = false;
    bool limits_memory = true;  // Of several cases that are open together, only one may.
  };

  using MakeDriver = std::function<Driver()>;

  // `data` holds the inputs that the user supplied. The runtime and the model must outlive the
  // case. Throws CaseError if the model cannot take the shapes, or they cannot fit in memory.
  // With `make_driver`, the runs are that driver's, and the shapes are those of a typical run.
  OnnxCase(const Runtime& runtime, const Model& model, const ShapeCase& shapes, const Inputs& data,
           Load load, MakeDriver make_driver = {});

  const Runtime& runtime() const { return runtime_; }
  const Model& model() const { return model_; }
  const Values& inputs() const { return trial_.inputs; }
  // One for each session. It must not outlive the case.
  Driver make_driver() const;
  // The model's graph, with the shapes that it has in this case.
  const graph::Graph& graph() const { return trial_.graph; }

  // Completes those shapes by running the model, the first time that it is called.
  void observe_shapes(const SessionConfig& config);
  // That loads the model, which can take seconds. So it can do the same for a later case of the
  // model, which then takes the result.
  void also_observe(std::shared_ptr<ShapeTrial> later) { later_trial_ = std::move(later); }
  bool has_later_case() const { return later_trial_ != nullptr; }
  void take_observed(graph::Graph graph);

 private:
  void guard_memory(Load load);

  const Runtime& runtime_;
  const Model& model_;
  MakeDriver make_driver_;
  bool has_observed_shapes_ = false;
  std::optional<AllocationLimit> limit_;
  ShapeTrial trial_;
  std::shared_ptr<ShapeTrial> later_trial_;
};

// Gives a profile's sites their layers and their work. That is analysis, so the caller supplies it.
using AttachModel = std::function<void(profile::Profile&, const graph::Graph&, const Recording&)>;

std::unique_ptr<Runner> make_onnx_runner(std::shared_ptr<OnnxCase> onnx_case,
                                         std::shared_ptr<PlainSession> plain,
                                         AttachModel attach_model);

}  // namespace layerprof::collect
