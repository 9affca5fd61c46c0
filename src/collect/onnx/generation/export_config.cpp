#include "collect/onnx/generation/export_config.h"

#include <fmt/format.h>
#include <simdjson.h>

#include <functional>

#include "platform/error.h"
#include "platform/files.h"

namespace layerprof::collect {
namespace {

namespace fs = std::filesystem;
using simdjson::dom::element;

// The first of these members that is a number above 0.
std::optional<int64_t> size_at(element root, std::initializer_list<std::string_view> pointers) {
  for (const std::string_view pointer : pointers) {
    int64_t value = 0;
    const bool is_number = root.at_pointer(pointer).get(value) == simdjson::SUCCESS;
    if (is_number && value > 0 && value <= INT32_MAX) return value;
  }
  return std::nullopt;
}

std::string text_at(element root, std::string_view pointer) {
  std::string_view text;
  return root.at_pointer(pointer).get(text) == simdjson::SUCCESS ? std::string(text) : "";
}

// "%d" in a name stands for the number of a block.
void add_aliases(element root, graph::Aliases& aliases) {
  constexpr std::pair<std::string_view, std::string_view> usual_names[] = {
      {"inputs/input_ids", "input_ids"},
      {"inputs/inputs_embeds", "inputs_embeds"},
      {"inputs/attention_mask", "attention_mask"},
      {"inputs/position_ids", "position_ids"},
      {"inputs/past_key_names", "past.{}.key"},
      {"inputs/past_value_names", "past.{}.value"},
      {"outputs/logits", "logits"},
      {"outputs/present_key_names", "present.{}.key"},
      {"outputs/present_value_names", "present.{}.value"}};
  constexpr int64_t most_blocks = 10'000;
  const int64_t blocks = size_at(root, {"/model/decoder/num_hidden_layers"}).value_or(0);
  for (const auto& [member, usual] : usual_names) {
    const std::string name = text_at(root, fmt::format("/model/decoder/{}", member));
    const size_t mark = name.find("%d");
    if (mark == std::string::npos && !name.empty()) aliases[name] = usual;
    if (mark == std::string::npos || name.starts_with("past") || name.starts_with("present"))
      continue;
    for (int64_t block = 0; block < std::min(blocks, most_blocks); ++block) {
      aliases[std::string(name).replace(mark, 2, std::to_string(block))] =
          fmt::format(fmt::runtime(usual), block);
    }
  }
}

void read_genai_config(element root, const fs::path& folder, ExportConfig& config) {
  const auto file_at = [&](std::string_view pointer) {
    const std::string name = text_at(root, pointer);
    return name.empty() ? fs::path() : folder / name;
  };
  config.decoder_file = file_at("/model/decoder/filename");
  config.encoder_file = file_at("/model/encoder/filename");
  add_aliases(root, config.aliases);
  bool shares = true;
  config.forbids_shared_cache =
      root.at_pointer("/search/past_present_share_buffer").get(shares) == simdjson::SUCCESS &&
      !shares;
  config.is_language_model = true;
  config.head_size = size_at(root, {"/model/decoder/head_size"});
  config.key_heads = size_at(root, {"/model/decoder/num_key_value_heads"});
  config.most_positions = size_at(root, {"/model/context_length"});
}

// Each family of models has its own names for these.
void read_transformers_config(element root, ExportConfig& config) {
  const std::string architecture = text_at(root, "/architectures/0");
  for (const std::string_view ending : {"ForCausalLM", "LMHeadModel", "ForConditionalGeneration"}) {
    config.is_language_model = config.is_language_model || architecture.ends_with(ending);
  }
  const auto width = size_at(root, {"/hidden_size", "/n_embd", "/d_model"});
  const auto heads =
      size_at(root, {"/num_attention_heads", "/n_head", "/decoder_attention_heads", "/num_heads"});
  if (!config.head_size) config.head_size = size_at(root, {"/head_dim", "/d_kv"});
  if (!config.head_size && width && heads) config.head_size = *width / *heads;
  if (!config.key_heads) config.key_heads = size_at(root, {"/num_key_value_heads"});
  if (!config.key_heads) config.key_heads = heads;
  // T5's positions are relative, so its `n_positions` is no limit.
  if (!config.most_positions && !size_at(root, {"/relative_attention_num_buckets"})) {
    config.most_positions =
        size_at(root, {"/max_target_positions", "/max_position_embeddings", "/n_positions"});
  }
  // Whisper's second convolution halves the number of frames.
  const auto encoder_positions = size_at(root, {"/max_source_positions"});
  if (encoder_positions && size_at(root, {"/num_mel_bins"}))
    config.audio_frames = 2 * *encoder_positions;
}

void read_if_present(const fs::path& file, ExportConfig& config,
                     const std::function<void(element)>& read) {
  std::error_code ignored;
  if (!fs::is_regular_file(file, ignored)) return;
  simdjson::dom::parser parser;
  element root;
  if (const simdjson::error_code error = parser.parse(read_file(file)).get(root)) {
    throw Error(fmt::format("{} is not valid JSON ({}); mend it, or export the model again",
                            file.string(), simdjson::error_message(error)));
  }
  config.files.push_back(file);
  read(root);
}

}  // namespace

ExportConfig read_export_config(const fs::path& folder) {
  ExportConfig config;
  read_if_present(folder / "genai_config.json", config,
                  [&](element root) { read_genai_config(root, folder, config); });
  std::error_code ignored;
  const bool is_inner = fs::canonical(folder, ignored).filename() == "onnx";
  const bool looks_above = is_inner && !fs::exists(folder / "config.json", ignored);
  read_if_present((looks_above ? folder / ".." : folder) / "config.json", config,
                  [&](element root) { read_transformers_config(root, config); });
  return config;
}

}  // namespace layerprof::collect
