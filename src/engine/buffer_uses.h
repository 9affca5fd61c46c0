// Which step writes each of a program's buffers, and how many read it.
#pragma once

#include <cstdint>
#include <vector>

#include "engine/program.h"

namespace layerprof::engine {

inline constexpr size_t no_step = SIZE_MAX;

// It covers the buffers that the program has now, and does not follow later changes.
struct BufferUses {
  explicit BufferUses(const Program& program)
      : writers(program.buffers.size(), no_step), readers(program.buffers.size()) {
    for (size_t index = 0; index < program.steps.size(); ++index) {
      writers[program.steps[index].output.buffer] = index;
      for (const View& input : program.steps[index].inputs) ++readers[input.buffer];
    }
  }

  std::vector<size_t> writers;
  std::vector<int> readers;
};

}  // namespace layerprof::engine
