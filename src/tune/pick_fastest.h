// Finds the fastest of a few candidates on a noisy machine. It knows nothing about kernels.
#pragma once

#include <functional>
#include <optional>

#include "measure/clock.h"

namespace layerprof::tune {

// Candidates are numbered. Number 0 is the best so far, and the others are new.
struct Candidates {
  size_t count = 0;
  // Runs one of them once, and returns the time that it took.
  std::function<measure::Nanoseconds(size_t)> time;
  // Called at most once for each new candidate, and only when that one looks the fastest.
  std::function<bool(size_t)> is_correct;
  std::function<bool()> is_time_up;
};

struct Fastest {
  size_t index = 0;
  double median_ns = 0;
};

// Times the candidates in rotation, so that drift affects all alike, and drops the slow ones as the
// evidence grows. Returns number 0 unless another is surely faster, and nothing if time runs out.
std::optional<Fastest> pick_fastest(const Candidates& candidates);

}  // namespace layerprof::tune
