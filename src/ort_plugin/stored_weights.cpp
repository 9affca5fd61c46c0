#include "ort_plugin/stored_weights.h"

#include <algorithm>
#include <optional>

#include "engine/claim.h"
#include "platform/error.h"

namespace layerprof::ort_plugin {
namespace {

constexpr size_t key_bytes = 64;

// The result is empty if the file has fewer bytes.
std::string read_at(std::ifstream& file, int64_t offset, size_t size) {
  std::string bytes(size, '\0');
  file.clear();
  file.seekg(offset).read(bytes.data(), static_cast<std::streamsize>(size));
  if (!file) bytes.clear();
  return bytes;
}

bool has_bytes_at(std::ifstream& file, int64_t offset, std::string_view bytes) {
  constexpr size_t piece_bytes = 64 << 10;
  for (size_t done = 0; done < bytes.size(); done += piece_bytes) {
    const std::string_view piece = bytes.substr(done, piece_bytes);
    if (read_at(file, offset + static_cast<int64_t>(done), piece.size()) != piece) return false;
  }
  return true;
}

// A protobuf varint. The plugin cannot link protobuf, which would clash with its host's.
uint64_t read_varint(std::ifstream& file) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64 && file; shift += 7) {
    const auto byte = static_cast<uint64_t>(file.get());
    value |= (byte & 0x7F) << shift;
    if ((byte & 0x80) == 0) break;
  }
  return value;
}

}  // namespace

StoredWeights::StoredWeights(const std::filesystem::path& model) : folder_(model.parent_path()) {
  const File file = open(model);
  if (!file) return;
  const int64_t size = file->seekg(0, std::ios::end).tellg();
  file->seekg(0);
  add_tensors(file, Message::model, size, 0);
}

StoredWeights::File StoredWeights::open(const std::filesystem::path& path) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return nullptr;
  File& file = files_[path];
  if (!file) file = std::make_shared<std::ifstream>(path, std::ios::binary);
  return file;
}

// Walks the message that starts at the file's position. It gives up at anything unexpected.
void StoredWeights::add_tensors(const File& file, Message message, int64_t end, int depth) {
  // The fields of onnx.proto that lead to a tensor, and those of a tensor that hold its values.
  static const std::map<std::pair<Message, uint64_t>, Message> inner_messages = {
      {{Message::model, 7}, Message::graph},      {{Message::graph, 1}, Message::node},
      {{Message::graph, 5}, Message::tensor},     {{Message::node, 5}, Message::attribute},
      {{Message::attribute, 5}, Message::tensor}, {{Message::attribute, 6}, Message::graph}};
  constexpr uint64_t float_data = 4;
  constexpr uint64_t raw_data = 9;
  enum WireType : uint64_t { varint = 0, fixed64 = 1, sized = 2, fixed32 = 5 };
  constexpr int deepest = 100;  // Protobuf's own limit.

  while (*file && file->tellg() < end && depth < deepest) {
    const uint64_t tag = read_varint(*file);
    const uint64_t field = tag >> 3;
    const uint64_t type = tag & 7;
    if (type == fixed64 || type == fixed32) {
      file->ignore(type == fixed64 ? 8 : 4);
      continue;
    }
    const uint64_t size = read_varint(*file);
    if (type == varint) continue;
    const int64_t start = file->tellg();
    if (type != sized || start < 0 || start > end || size > static_cast<uint64_t>(end - start)) {
      return;
    }
    const int64_t field_end = start + static_cast<int64_t>(size);
    if (const auto inner = inner_messages.find({message, field}); inner != inner_messages.end()) {
      // Most nodes are too short to hold a large constant.
      if (size > engine::small_constant_elements) {
        add_tensors(file, inner->second, field_end, depth + 1);
      }
    } else if (message == Message::tensor && (field == raw_data || field == float_data)) {
      add({file, start}, size);
    }
    file->seekg(field_end);
  }
}

void StoredWeights::add(const ExternalPlace& place, size_t size) {
  if (const File file = open(folder_ / place.file)) add({file, place.offset}, size);
}

void StoredWeights::add(const Place& place, size_t size) {
  places_.insert({{size, read_at(*place.file, place.offset, std::min(size, key_bytes))}, place});
}

engine::LentConstants::Reader StoredWeights::find(std::string_view bytes) const {
  // Weights that start alike, as pruned ones may, must not each be compared with all the others.
  constexpr int most_tries = 8;
  auto [entry, end] = places_.equal_range({bytes.size(), std::string(bytes.substr(0, key_bytes))});
  for (int tries = 0; entry != end && tries < most_tries; ++entry, ++tries) {
    const Place& place = entry->second;
    if (!has_bytes_at(*place.file, place.offset, bytes)) continue;
    return [place, size = bytes.size()] {
      std::string again = read_at(*place.file, place.offset, size);
      if (again.empty()) throw Error("the model's file changed while the session was opening");
      return again;
    };
  }
  return nullptr;
}

}  // namespace layerprof::ort_plugin
