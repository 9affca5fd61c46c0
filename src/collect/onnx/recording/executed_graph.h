// Gets the graph that a session runs, after the runtime has optimised it.
#pragma once

#include <optional>

#include "collect/onnx/runtime/session.h"

namespace layerprof::collect {

// Opens `session` on the named model, and has it save its graph. If that fails, `session` is empty
// and nothing is returned. It always fails if a provider compiles nodes. The graph is kept only
// if `config` names a file for it.
std::optional<graph::Graph> open_and_save(const Runtime& runtime, const Model& model,
                                          SessionConfig config, std::optional<Session>& session);

// The graph as a provider that compiles nodes is offered it.
std::optional<graph::Graph> find_offered_graph(const Runtime& runtime, const Model& model,
                                               SessionConfig config);

}  // namespace layerprof::collect
