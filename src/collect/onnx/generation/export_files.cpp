#include "collect/onnx/generation/export_files.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <vector>

#include "platform/error.h"
#include "platform/text.h"

namespace layerprof::collect {
namespace {

namespace fs = std::filesystem;

// Optimum's names. A variant adds to them, as in "decoder_model_merged_q4.onnx".
constexpr std::string_view merged_stem = "decoder_model_merged";
constexpr std::string_view plain_stem = "decoder_model";
constexpr std::string_view with_past_stem = "decoder_with_past_model";
constexpr std::string_view encoder_stem = "encoder_model";

std::vector<fs::path> list_models(const fs::path& folder) {
  std::vector<fs::path> models;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    const bool is_hidden = entry.path().filename().string().starts_with('.');
    if (to_lower(entry.path().extension().string()) == ".onnx" && !is_hidden) {
      models.push_back(entry.path());
    }
  }
  std::ranges::sort(models);
  return models;
}

[[noreturn]] void refuse_empty(const fs::path& folder) {
  std::error_code ignored;
  const bool is_checkpoint = fs::exists(folder / "model.safetensors", ignored) ||
                             fs::exists(folder / "pytorch_model.bin", ignored);
  throw Error(
      fmt::format("{} is a folder with no model: it has no .onnx file{}. Give an .onnx file (with "
                  "--prompt N to generate), or a folder as `optimum-cli export onnx` or "
                  "onnxruntime-genai writes it",
                  folder.string(), is_checkpoint ? ", only PyTorch's weights" : ""));
}

fs::path choose_main(const fs::path& folder, std::vector<fs::path> models) {
  for (const std::string_view stem : {merged_stem, plain_stem, std::string_view("model")}) {
    const auto found = std::ranges::find(models, fs::path(stem), &fs::path::stem);
    if (found != models.end()) return *found;
  }
  if (models.size() == 1) return models.front();
  // Those that go with a decoder are found through it.
  std::vector<fs::path> mains = models;
  std::erase_if(mains, [](const fs::path& model) {
    const std::string stem = model.stem().string();
    return stem.starts_with(with_past_stem) || stem.starts_with(encoder_stem);
  });
  if (mains.size() == 1) return mains.front();
  std::vector<std::string> names;
  for (const fs::path& model : mains.empty() ? models : mains) names.push_back(model.filename());
  throw Error(
      fmt::format("{} holds several models: {}. Give one of them, with --prompt N to generate",
                  folder.string(), fmt::join(names, ", ")));
}

void find_companions(ExportFiles& files) {
  const std::string given = files.main.filename().string();
  const fs::path folder = files.main.parent_path();
  const auto sibling = [&folder](std::string_view stem, std::string_view variant) {
    const fs::path file = folder / fmt::format("{}{}", stem, variant);
    std::error_code ignored;
    return fs::exists(file, ignored) ? file : fs::path();
  };
  for (const std::string_view stem : {merged_stem, plain_stem, with_past_stem}) {
    if (!given.starts_with(stem)) continue;
    const std::string variant = given.substr(stem.size());
    files.encoder = sibling(encoder_stem, variant);
    if (files.encoder.empty()) files.encoder = sibling(encoder_stem, ".onnx");
    if (stem != merged_stem && !sibling(plain_stem, variant).empty()) {
      files.main = sibling(plain_stem, variant);
      files.with_past = sibling(with_past_stem, variant);
    }
    return;
  }
  files.encoder = files.config.encoder_file;
}

}  // namespace

ExportFiles find_export_files(const fs::path& path) {
  std::error_code ignored;
  ExportFiles files;
  if (fs::is_directory(path, ignored)) {
    const fs::path whole = fs::absolute(path / "").lexically_normal().parent_path();
    files.name = (whole.filename() == "onnx" ? whole.parent_path() : whole).filename();
    const fs::path folder =
        list_models(path).empty() && !list_models(path / "onnx").empty() ? path / "onnx" : path;
    files.config = read_export_config(folder);
    files.main = files.config.decoder_file;
    if (files.main.empty() && list_models(folder).empty()) refuse_empty(path);
    if (files.main.empty()) files.main = choose_main(folder, list_models(folder));
  } else {
    files = {.name = path.filename(),
             .main = path,
             .config = read_export_config(path.has_parent_path() ? path.parent_path() : ".")};
  }
  find_companions(files);
  return files;
}

}  // namespace layerprof::collect
