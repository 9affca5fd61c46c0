// Loads the model that a command names.
#pragma once

#include <filesystem>
#include <span>

#include "collect/onnx/model/model.h"
#include "platform/overwrites.h"

namespace layerprof::app {

// Throws UsageError if one of `outputs` would overwrite the model's external data. That is the one
// kind of input that the command line does not name.
collect::Model load_protected_model(const std::filesystem::path& path,
                                    std::span<const NamedFile> outputs);

}  // namespace layerprof::app
