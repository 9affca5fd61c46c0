// The execution provider of one session: it claims groups of nodes and compiles them.
#pragma once

#include <string>

#include "engine/engine.h"
#include "ort_plugin/options.h"
#include "ort_plugin/runtime.h"

namespace layerprof::ort_plugin {

class Provider : public OrtEp {
 public:
  // Throws Error if an option is wrong, or the plan cannot be read.
  Provider(Runtime runtime, const OrtSessionOptions* session_options, const OrtLogger* logger);

 private:
  void warn(const std::string& text) const;
  void claim(const OrtGraph* graph, OrtEpGraphSupportInfo* claims) const;
  void compile(const OrtGraph** graphs, const OrtNode** fused_nodes, size_t count,
               OrtNodeComputeInfo** groups);

  Runtime ort_;
  const OrtLogger* logger_;
  Options options_;
  engine::cpu::Settings settings_;
  engine::Workspaces workspaces_;
};

}  // namespace layerprof::ort_plugin
