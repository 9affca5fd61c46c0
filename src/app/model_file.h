// Loads the model that a command names.
#pragma once

#include <filesystem>
#include <span>

#include "collect/onnx/generation/export_files.h"
#include "collect/onnx/model/model.h"
#include "platform/overwrites.h"

namespace layerprof::app {

// Throws UsageError if one of `outputs` would overwrite the model's external data. That is the one
// kind of input that the command line does not name.
collect::Model load_protected_model(const std::filesystem::path& path,
                                    std::span<const NamedFile> outputs);

// The same for the files of an export, of which the command line names only the folder.
void protect_export(const collect::ExportFiles& files, std::span<const NamedFile> outputs);

// For jobs that can do without it: if the files beside the model are damaged, it is empty.
collect::ExportConfig config_beside(const std::filesystem::path& model);

}  // namespace layerprof::app
