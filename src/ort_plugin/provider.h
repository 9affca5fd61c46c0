// The execution provider of one session: it claims groups of nodes and compiles them.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "engine/engine.h"
#include "ort_plugin/active_runs.h"
#include "ort_plugin/group.h"
#include "ort_plugin/options.h"
#include "ort_plugin/runtime.h"

namespace layerprof::ort_plugin {

class Provider : public OrtEp {
 public:
  // Throws Error if the plan cannot be read, or the GPU cannot be used.
  Provider(Runtime runtime, Options options, const OrtLogger* logger);

 private:
  // A group that has no engine yet.
  struct Unfinished {
    Group* group = nullptr;
    graph::Graph graph;
    engine::LentConstants constants;
  };
  using Batch = std::vector<Unfinished>;  // The groups of one graph.

  void warn(const std::string& text) const;
  void claim(const OrtGraph* graph, OrtEpGraphSupportInfo* claims) const;
  void compile(const OrtGraph** graphs, const OrtNode** fused_nodes, size_t count,
               OrtNodeComputeInfo** groups);
  void make_engines(Batch batch);
  void finish_groups();

  Runtime ort_;
  const OrtLogger* logger_;
  Options options_;
  std::unique_ptr<engine::Backend> backend_;
  engine::Settings settings_;
  ActiveRuns runs_;
  std::vector<Batch> waiting_batches_;     // For the runtime to free its copy of their weights.
  bool has_new_groups_ = false;            // Since finish_groups() was last called.
  bool are_precisions_explained_ = false;  // The plan's are in use, or the user knows why not.
};

}  // namespace layerprof::ort_plugin
