#include "app/model_file.h"

#include <vector>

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

}  // namespace layerprof::app
