// Finds a session's weights in the files that the model was loaded from.
//
// The runtime frees its copy of the weights that we take only after all groups are compiled.
// Packing them while it compiles would double the session's memory, so they are packed later, from
// the files.
#pragma once

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "engine/lent_constants.h"

namespace layerprof::ort_plugin {

// Where a constant lies in a file of external data. The path is relative to the model's folder.
struct ExternalPlace {
  std::filesystem::path file;
  int64_t offset = 0;
};

class StoredWeights {
 public:
  // Nothing is found if the path is empty, or the file is not an ONNX model that can be read.
  explicit StoredWeights(const std::filesystem::path& model);

  void add(const ExternalPlace& place, size_t size);

  // Reads exactly these bytes again. It is empty if no file has them, as when the runtime's
  // optimiser has computed them. It keeps its file open, and may outlive this object.
  engine::LentConstants::Reader find(std::string_view bytes) const;

 private:
  using File = std::shared_ptr<std::ifstream>;
  struct Place {
    File file;
    int64_t offset = 0;
  };
  enum class Message { model, graph, node, attribute, tensor };

  File open(const std::filesystem::path& path);
  void add_tensors(const File& file, Message message, int64_t end, int depth);
  void add(const Place& place, size_t size);

  std::filesystem::path folder_;
  std::map<std::filesystem::path, File> files_;
  std::multimap<std::pair<size_t, std::string>, Place> places_;  // By size and first bytes.
};

}  // namespace layerprof::ort_plugin
