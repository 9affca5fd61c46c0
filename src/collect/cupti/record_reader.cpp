#include "collect/cupti/record_reader.h"

#include <fmt/format.h>

#include <algorithm>
#include <fstream>

#include "collect/cupti/assembler.h"
#include "platform/text.h"

namespace layerprof::cupti {
namespace {

namespace fs = std::filesystem;

template <typename Plain>
bool read_plain(std::istream& file, Plain* items, size_t count = 1) {
  const auto size = static_cast<std::streamsize>(count * sizeof(Plain));
  return file.read(reinterpret_cast<char*>(items), size).good();
}

bool is_consistent(const Chunk& chunk) {
  return std::ranges::all_of(chunk.events, [&chunk](const Event& event) {
    return event.name < chunk.text.size() &&
           event.detail < (is_device_work(event.kind) ? chunk.launches.size() : chunk.text.size());
  });
}

// False if it is cut off, as when the process died while writing it.
bool read_chunk(std::istream& file, Chunk& chunk) {
  constexpr uint32_t most_items = 1 << 26;
  ChunkHeader sizes;
  if (!read_plain(file, &sizes)) return false;
  if (std::max({sizes.events, sizes.launches, sizes.text_bytes}) > most_items) return false;
  chunk.events.resize(sizes.events);
  chunk.launches.resize(sizes.launches);
  chunk.text.resize(sizes.text_bytes);
  return read_plain(file, chunk.events.data(), sizes.events) &&
         read_plain(file, chunk.launches.data(), sizes.launches) &&
         read_plain(file, chunk.text.data(), sizes.text_bytes) && is_consistent(chunk);
}

// From CUDA 13.0 the number encodes the release, as 130000. Before that it is a serial number.
std::string describe_version(uint32_t version) {
  constexpr uint32_t first_encoded = 130000;
  if (version < first_encoded) return "12";
  return fmt::format("{}.{}", version / 10000, version / 100 % 100);
}

}  // namespace

std::vector<RecordFile> list_record_files(const fs::path& folder) {
  std::vector<RecordFile> files;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    if (entry.path().extension() != records_ending) continue;
    RecordFile file{entry.path()};
    std::ifstream stream(file.path, std::ios::binary);
    if (!read_plain(stream, &file.header)) continue;
    file.header.problem.back() = file.header.command.back() = '\0';
    files.push_back(std::move(file));
  }
  std::ranges::sort(files, {}, [](const RecordFile& file) { return file.header.process; });
  return files;
}

profile::Profile read_records(const RecordFile& file) {
  Assembler assembler;
  Losses losses = file.header.losses;
  std::ifstream stream(file.path, std::ios::binary);
  stream.seekg(sizeof(FileHeader));
  for (Chunk chunk; stream.peek() != EOF; assembler.add(chunk)) {
    if (read_chunk(stream, chunk)) continue;
    ++losses.damaged_buffers;
    break;
  }

  std::vector<std::string> causes;
  if (file.header.problem[0] != '\0') {
    causes.push_back(to_valid_utf8(file.header.problem.data()) + ".");
  }
  const bool is_finished = file.header.state == RecorderState::finished;
  if (!is_finished) {
    causes.emplace_back(
        "The process crashed, was killed or called _exit, so its last records, and those of "
        "work that was still running, are missing.");
  }
  profile::Profile profile = std::move(assembler).finish(losses, std::move(causes));
  if (!is_finished) profile.context.lost["final_flushes"] = 1;
  if (file.header.cupti_version != 0) {
    profile.context.runtime.version = describe_version(file.header.cupti_version);
  }
  return profile;
}

}  // namespace layerprof::cupti
