// One claimed group of nodes, as the kernel that ONNX Runtime calls.
#pragma once

#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "engine/engine.h"
#include "ort_plugin/active_runs.h"
#include "ort_plugin/private_api.h"
#include "ort_plugin/runtime.h"

namespace layerprof::ort_plugin {

class Group : public OrtNodeComputeInfo {
 public:
  // `engine` computes `graph`, which is read only for its names. `origins` gives, for each of the
  // engine's nodes, the one of `graph` that it comes from.
  Group(Runtime runtime, std::string name, const graph::Graph& graph,
        std::vector<graph::NodeId> origins, std::shared_ptr<engine::Engine> engine,
        const Sink& sink, const ActiveRuns& runs);

 private:
  class Call;

  Runtime ort_;
  std::string name_;
  std::string key_;
  std::vector<graph::NodeId> origins_;
  std::shared_ptr<engine::Engine> engine_;
  Sink sink_;
  const ActiveRuns& runs_;
  std::deque<std::string> texts_;  // What `nodes_` point to.
  std::vector<NodeRecord> nodes_;
};

}  // namespace layerprof::ort_plugin
