// The files through which `layerprof cuda` and its recorder communicate. They are in a private
// folder, and are written and read by the same build on the same machine.
//
//   config              a RecorderConfig, which layerprof removes when recording is to end
//   PID-XXXXXX.records  one for each process: a FileHeader, then chunks
//
// A chunk is a ChunkHeader, its events, its launches and its text.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include "collect/cupti/chunk.h"
#include "collect/cupti/settings.h"

namespace layerprof::cupti {

inline constexpr const char* folder_variable = "LAYERPROF_CUDA_FOLDER";
inline constexpr std::string_view config_name = "config";
inline constexpr std::string_view records_ending = ".records";

// How often the recorder flushes, and checks whether the config file is still there.
inline constexpr int flush_period_ms = 100;

struct RecorderConfig {
  Settings settings;
  int64_t launcher = 0;  // The process whose child is the program.
};

enum class RecorderState : uint32_t {
  recording,
  finished,
  not_selected,  // It is a descendant of the program, and those are not traced.
  failed,
};

// Written again in place whenever it changes, which works on a full disk too.
struct FileHeader {
  int32_t process = 0;
  RecorderState state = RecorderState::recording;
  uint32_t cupti_version = 0;
  uint32_t has_started_cuda = 0;  // If not, it has only used NVTX.
  Losses losses;
  // Both end with a zero.
  std::array<char, 1024> problem = {};
  std::array<char, 3000> command = {};
};

struct ChunkHeader {
  uint32_t events = 0;
  uint32_t launches = 0;
  uint32_t text_bytes = 0;
};

// None has padding, which would be written uninitialised.
template <typename... Plain>
inline constexpr bool are_plain = (std::has_unique_object_representations_v<Plain> && ...);
static_assert(are_plain<RecorderConfig, FileHeader, ChunkHeader, Event, profile::Launch>);

}  // namespace layerprof::cupti
