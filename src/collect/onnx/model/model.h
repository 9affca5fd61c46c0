// An ONNX model: its graph as plain data, and what to hand to ONNX Runtime to run it.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace onnx {
class ModelProto;
}

namespace layerprof::collect {

// What ONNX Runtime is given to load: a file, or else bytes.
struct ModelSource {
  std::filesystem::path path;
  std::string bytes;
  std::filesystem::path data_folder;  // Where the external data of `bytes` is.
};

// A file of external data.
struct DataFile {
  std::string location;  // As the model names it.
  std::filesystem::path path;
  int64_t bytes = 0;
};

class Model {
 public:
  // Both throw an Error that says why the file is not a usable model.
  static Model load(const std::filesystem::path& path);
  static Model parse(std::string name, std::string bytes);

  const std::string& name() const { return name_; }

  // Every node has a name of its own: a nameless one is "<op type>_<index>". Calls of the model's
  // own functions are replaced by their bodies. Only inputs and constants have shapes.
  const graph::Graph& graph() const { return graph_; }

  // The same graph, with the shapes that follow from these of its inputs.
  graph::Graph infer_shapes(const std::map<std::string, graph::Shape>& input_shapes) const;

  // The model as the user would run it. It is the untouched file, unless that has links or names
  // that the runtime's C API cannot take.
  const ModelSource& original() const { return original_; }
  // The model with the nodes and names of graph(), so that its nodes' events can be told apart.
  const ModelSource& named() const { return named_ ? *named_ : original_; }

  // The model with these of its inner tensors as further outputs.
  ModelSource with_outputs(const std::vector<std::string>& tensors) const;

  const std::vector<DataFile>& data_files() const { return data_files_; }
  int64_t external_data_bytes() const;
  // Names of inputs that are sequences of sequences or of maps, or maps whose values are such.
  const std::vector<std::string>& nested_inputs() const { return nested_inputs_; }

 private:
  Model(std::string name, ModelSource source, std::shared_ptr<onnx::ModelProto> proto);

  std::string name_;
  ModelSource original_;
  std::optional<ModelSource> named_;
  std::shared_ptr<onnx::ModelProto> skeleton_;  // Without its weights.
  graph::Graph graph_;
  std::vector<DataFile> data_files_;
  std::vector<std::string> nested_inputs_;
};

// The graph of a model that ONNX Runtime saved, with its names as they are.
graph::Graph read_saved_graph(const std::filesystem::path& path);

}  // namespace layerprof::collect
