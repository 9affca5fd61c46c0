// The processor that kernels are chosen for.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>

namespace layerprof::engine::cpu {

struct Routines;

struct Machine {
  std::string processor;
  const Routines* routines = nullptr;
  int threads = 1;
  int64_t level1_bytes = 32 << 10;
  int64_t level2_bytes = 512 << 10;
  int64_t last_level_bytes = 8 << 20;

  // The default size of a band. Several must fit in the last-level cache, which other cores share.
  // With several threads, bands are larger, because the threads synchronise after each one.
  int64_t band_bytes() const {
    return std::max(last_level_bytes / (threads > 1 ? 4 : 16), threads * level2_bytes);
  }

  // The processor and the instruction set, as plans name them.
  std::string description() const;
};

// This machine, by default with a thread for each core and its best instruction set. Throws Error
// if it lacks the instruction set that is named.
Machine detect_machine(int threads = 0, std::string_view instructions = {});

}  // namespace layerprof::engine::cpu
