// What the tests of the steps in sequence_work.h share.
#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <deque>

#include "engine/cpu/memory.h"
#include "engine/cpu/rows/routines.h"
#include "engine/support.h"

namespace layerprof::engine::test {

// Each instruction set of this machine, with and without its dot products.
inline const std::deque<cpu::Routines>& all_row_routines() {
  static const std::deque<cpu::Routines> all = [] {
    std::deque<cpu::Routines> list;
    for (const cpu::Routines* const routines : cpu::supported_routines()) {
      for (const cpu::rows::Routines* const rows : cpu::rows::routines_beside(routines->name)) {
        list.emplace_back(*routines).rows = rows;
      }
    }
    return list;
  }();
  return all;
}

// Threads whose scratch memory is exactly as large as asked for, and full of NaNs.
struct Workers {
  Workers(int count, int64_t scratch_bytes, int64_t shared_bytes)
      : own(count * scratch_bytes),
        shared(shared_bytes),
        threads{fresh_threads(), count, own.bytes(), scratch_bytes, shared.bytes()} {
    for (const cpu::Memory* const memory : {&own, &shared}) {
      std::fill_n(memory->floats(), memory->size() / cpu::float_bytes, NAN);
    }
  }

  cpu::Memory own;
  cpu::Memory shared;
  Threads threads;
};

// Infinities and NaNs must match too.
inline testing::AssertionResult is_near(float actual, double expected, double tolerance) {
  if (std::isnan(expected)
          ? std::isnan(actual)
          : actual == static_cast<float>(expected) || std::abs(actual - expected) <= tolerance) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure()
         << actual << " is not within " << tolerance << " of " << expected;
}

}  // namespace layerprof::engine::test
