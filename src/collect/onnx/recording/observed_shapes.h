// Finds the shapes that inference could not, by watching the model run once.
#pragma once

#include <vector>

#include "collect/onnx/runtime/session.h"
#include "graph/graph.h"

namespace layerprof::collect {

// The inputs of a run, and the model's graph with the shapes that are known for them.
struct ShapeTrial {
  Values inputs;
  graph::Graph graph;
};

// Completes the shapes of each trial's graph, in one session. It does nothing if they are all known
// already. Shapes stay unknown if the runtime cannot run the model unoptimised.
void observe_missing_shapes(const Runtime& runtime, const Model& model, SessionConfig config,
                            std::vector<ShapeTrial*> trials);

}  // namespace layerprof::collect
