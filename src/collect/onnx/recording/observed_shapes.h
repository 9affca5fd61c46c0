// Finds the shapes that inference could not, by watching the model run once.
#pragma once

#include "collect/onnx/runtime/session.h"
#include "graph/graph.h"

namespace layerprof::collect {

// Does nothing if every node's cost can be counted already. `graph` must be the model's. Shapes
// stay unknown if the runtime cannot run the model unoptimised.
void observe_missing_shapes(const Runtime& runtime, const Model& model, SessionConfig config,
                            const Feeds& feeds, graph::Graph& graph);

}  // namespace layerprof::collect
