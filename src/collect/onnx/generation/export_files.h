// Finds the models of an export, as Optimum and onnxruntime-genai lay them out.
#pragma once

#include <filesystem>
#include <string>

#include "collect/onnx/generation/export_config.h"

namespace layerprof::collect {

struct ExportFiles {
  std::string name;  // For the report: the folder's, or the file's.
  // The decoder that takes the prompt. If the export is no decoder, its only model.
  std::filesystem::path main;
  std::filesystem::path with_past;  // A second decoder for the later steps, or empty.
  std::filesystem::path encoder;    // Or empty.
  ExportConfig config;
};

// `path` is a folder, or one model in it. Throws Error if a folder has no model, or several among
// which the user must choose.
ExportFiles find_export_files(const std::filesystem::path& path);

}  // namespace layerprof::collect
