#include "app/model_file.h"

#include <vector>

#include "platform/error.h"

namespace layerprof::app {

collect::Model load_protected_model(const std::filesystem::path& path,
                                    std::span<const NamedFile> outputs) {
  collect::Model model = collect::Model::load(path);
  std::vector<NamedFile> weights;
  for (const collect::DataFile& file : model.data_files()) {
    weights.push_back({"the model's weights in", file.path});
  }
  refuse_overwrites(weights, outputs);
  return model;
}

void protect_export(const collect::ExportFiles& files, std::span<const NamedFile> outputs) {
  std::vector<NamedFile> inputs;
  for (const std::filesystem::path& model : {files.main, files.with_past, files.encoder}) {
    if (!model.empty()) inputs.push_back({"the model", model});
  }
  for (const std::filesystem::path& file : files.config.files) {
    inputs.push_back({"the model's configuration", file});
  }
  refuse_overwrites(inputs, outputs);
}

collect::ExportConfig config_beside(const std::filesystem::path& model) {
  try {
    return collect::find_export_files(model).config;
  } catch (const Error&) {
    return {};
  }
}

}  // namespace layerprof::app
