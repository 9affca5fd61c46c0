// One heat of a search: a champion against a few challengers. It knows nothing of kernels.
#pragma once

#include <functional>
#include <optional>

#include "measure/clock.h"

namespace layerprof::tune {

struct Heat {
  // Runner 0 is the champion.
  size_t runners = 0;
  // Runs one of them once, and returns the time that it took.
  std::function<measure::Nanoseconds(size_t)> time;
  // Asked at most once of each challenger, and only when it takes the lead.
  std::function<bool(size_t)> is_correct;
  std::function<bool()> is_time_up;
};

struct HeatResult {
  size_t winner = 0;
  double winner_ns = 0;
};

// Rotates among the runners, so that drift hits all alike, and drops the slow ones as the evidence
// grows. The champion stays unless another is surely faster. Nothing if time ran out first.
std::optional<HeatResult> run_heat(const Heat& heat);

}  // namespace layerprof::tune
