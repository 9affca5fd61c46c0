// Finds the best speed of each of several loops, on a machine whose own speed comes and goes.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "measure/trial.h"

namespace layerprof::measure {

struct Peaks {
  std::vector<double> rates;  // One for each loop.
  // Some loop was interrupted in nearly all of its trials, so its rate is probably too low.
  bool was_disturbed = false;
};

// Each of `loops` makes one short trial when called. They take turns for a second, so that a slow
// spell of the machine costs each a few trials, and none all of them. That goes on for up to three
// seconds while some best rate has been seen only once or twice.
Peaks find_peaks(std::span<const std::function<Trial()>> loops, const Clock& clock);

}  // namespace layerprof::measure
