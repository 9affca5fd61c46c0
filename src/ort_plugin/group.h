// One claimed group of nodes, as the kernel that ONNX Runtime calls.
#pragma once

#include <deque>
#include <functional>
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
  // `graph` is read only for its names. `finish` is called when the runtime makes its kernel for
  // the group. By the time that it returns, set_engine() must have been called.
  Group(Runtime runtime, std::string name, const graph::Graph& graph, std::function<void()> finish,
        const Sink& sink, const ActiveRuns& runs);

  // `origins` gives, for each of the engine's nodes, the one of the group that it comes from.
  void set_engine(std::shared_ptr<engine::Engine> engine, std::vector<graph::NodeId> origins);

 private:
  class Call;

  Runtime ort_;
  std::string name_;
  std::string key_;
  std::function<void()> finish_;
  std::vector<graph::NodeId> origins_;
  std::shared_ptr<engine::Engine> engine_;
  Sink sink_;
  const ActiveRuns& runs_;
  std::deque<std::string> texts_;  // What `nodes_` point to.
  std::vector<NodeRecord> nodes_;
};

}  // namespace layerprof::ort_plugin
