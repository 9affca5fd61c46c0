// The runtime's optimised graph, kept in a temporary file. Profiled sessions that load it need not
// optimise the model again.
#pragma once

#include <filesystem>
#include <optional>

#include "collect/onnx/runtime/session.h"
#include "platform/cleanup.h"

namespace layerprof::collect {

class OptimisedGraph {
 public:
  // The runtime and the model must outlive it.
  OptimisedGraph(const Runtime& runtime, const Model& model, SessionConfig config);

  std::filesystem::path file() const { return folder_.path() / "optimised.onnx"; }

  // Writes the file, unless another session has. If that fails, the file cannot be read.
  void save();

  // Loads a profiled session for a later case, so that it need not wait for one. It may be called
  // on another thread, and does nothing if the load fails.
  void load_ahead();
  // That session, if there is one.
  std::optional<Session> take_session();

 private:
  const Runtime& runtime_;
  const Model& model_;
  SessionConfig config_;
  bool has_tried_saving_ = false;
  TemporaryPath folder_ = TemporaryPath::folder();
  std::optional<Session> session_;  // After the folder, since it writes there when destroyed.
};

}  // namespace layerprof::collect
