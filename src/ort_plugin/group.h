// One claimed group of nodes, as the kernel that ONNX Runtime calls.
#pragma once

#include <string>
#include <vector>

#include "engine/engine.h"
#include "ort_plugin/active_runs.h"
#include "ort_plugin/private_api.h"
#include "ort_plugin/runtime.h"

namespace layerprof::ort_plugin {

class Group : public OrtNodeComputeInfo {
 public:
  Group(Runtime runtime, std::string name, graph::Graph graph, const engine::Settings& settings,
        engine::Backend& backend, const Sink& sink, const ActiveRuns& runs);

 private:
  class Call;

  Runtime ort_;
  std::string name_;
  engine::Engine engine_;
  Sink sink_;
  const ActiveRuns& runs_;
  std::vector<NodeRecord> nodes_;
};

}  // namespace layerprof::ort_plugin
