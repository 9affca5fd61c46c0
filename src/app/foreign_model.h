// Gives layers to the profiles that ONNX Runtime wrote by itself, from the model that it ran.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <span>

#include "collect/onnx/generation/export_files.h"
#include "collect/onnx/model/model.h"
#include "platform/overwrites.h"
#include "profile/profile.h"

namespace layerprof::app {

class ForeignModel {
 public:
  // `path` is a model, or the folder of an export. See load_protected_model() for `outputs`.
  ForeignModel(const std::filesystem::path& path, std::span<const NamedFile> outputs);

  // Throws Error if the profile is not of this model.
  void attach_to(profile::Profile& profile);

 private:
  using Shapes = std::map<std::string, graph::Shape>;

  std::optional<graph::Graph> reproduce_executed_graph(const profile::Profile& profile);
  std::optional<graph::Graph> graph_of_phase(const profile::Context& context, Shapes& shapes);

  collect::ExportFiles files_;
  collect::Model model_;
  std::map<bool, graph::Graph> executed_;  // With and without fusion.
  int phases_run_ = 0;
};

}  // namespace layerprof::app
