#include "collect/onnx/recording/optimised_graph.h"

#include <utility>

#include "collect/onnx/recording/executed_graph.h"

namespace layerprof::collect {

OptimisedGraph::OptimisedGraph(const Runtime& runtime, const Model& model, SessionConfig config)
    : runtime_(runtime), model_(model), config_(std::move(config)) {}

void OptimisedGraph::save() {
  if (std::exchange(has_tried_saving_, true) || std::filesystem::exists(file())) return;
  SessionConfig config = config_;
  config.optimized_model_path = file();
  config.is_untimed = true;
  std::optional<Session> session;
  open_and_save(runtime_, model_, config, session);
}

void OptimisedGraph::load_ahead() {
  SessionConfig config = config_;
  config.fuse = false;
  config.profile_prefix = folder_.path() / "events";
  try {
    session_.emplace(runtime_, ModelSource{.path = file()}, config);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    // The later case loads its own session, and says why if that fails too.
  }
}

std::optional<Session> OptimisedGraph::take_session() {
  std::optional<Session> taken = std::move(session_);
  session_.reset();
  return taken;
}

}  // namespace layerprof::collect
