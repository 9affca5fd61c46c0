// Traces executed nodes to the model's own when a provider has compiled parts of the graph, so that
// the runtime cannot save what it executes.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "profile/profile.h"

namespace layerprof::analyze {

// For each site that is a step of our own engine, the tensors that its nodes would have produced.
using StepResults = std::map<profile::SiteId, std::vector<std::string>>;

// The engine's steps that copy to or from a GPU, or launch its work, and the layer of each.
using TransferSteps = std::map<profile::SiteId, profile::LayerRole>;

struct Compiled {
  const graph::Graph& offered;  // As the provider saw it: after the basic optimisations only.
  const StepResults& step_results;
  const TransferSteps& transfer_steps;
};

// The sources of each site. Those of the engine's steps are known exactly. A node that the runtime
// ran itself is matched by its name, by its output's name, or else by its operator and shape.
std::vector<std::vector<graph::NodeId>> map_compiled(const profile::Profile& profile,
                                                     const graph::Graph& model,
                                                     const Compiled& compiled);

}  // namespace layerprof::analyze
