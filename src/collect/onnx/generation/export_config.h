// What the JSON files beside an exported model say of it: genai_config.json and config.json.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "graph/decoder.h"

namespace layerprof::collect {

struct ExportConfig {
  std::vector<std::filesystem::path> files;  // Those that were read.

  // These come from onnxruntime-genai's file.
  std::filesystem::path decoder_file;
  std::filesystem::path encoder_file;
  graph::Aliases aliases;
  bool forbids_shared_cache = false;

  bool is_language_model = false;  // It was trained to predict the next token.
  std::optional<int64_t> head_size;
  std::optional<int64_t> key_heads;
  std::optional<int64_t> most_positions;  // Of the decoder.
  std::optional<int64_t> audio_frames;    // The fixed length of a speech encoder's input.
};

// Looks in `folder`, and above it if it is called "onnx", as on the Hugging Face Hub. Either file
// may be missing. Throws Error if one is not valid JSON.
ExportConfig read_export_config(const std::filesystem::path& folder);

}  // namespace layerprof::collect
