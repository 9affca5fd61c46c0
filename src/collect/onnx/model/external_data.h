// The files in which a model keeps its weights.
#pragma once

#include <onnx/onnx_pb.h>

#include <filesystem>
#include <optional>
#include <span>
#include <vector>

#include "collect/onnx/model/model.h"

namespace layerprof::collect {

// Throws Error if one of them is missing, unreadable or cut off.
std::vector<DataFile> find_data_files(onnx::GraphProto& graph,
                                      const std::filesystem::path& model_path);

// ONNX Runtime refuses external data that a link leads to outside the model's folder, and Hugging
// Face's cache is made of such links. If there are any, this makes the graph name the real files,
// and returns the folder that those names are relative to.
std::optional<std::filesystem::path> resolve_data_links(onnx::GraphProto& graph,
                                                        const std::filesystem::path& model_path,
                                                        std::span<const DataFile> files);

// Whether the runtime accepts the links all the same when it opens the model by its path. It does
// if they lead into the folder that the model's own link leads to.
bool is_beside_real_model(const std::filesystem::path& model_path, std::span<const DataFile> files);

}  // namespace layerprof::collect
