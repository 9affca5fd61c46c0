// One run as a layer clock measures it: a sum for each layer, and no single calls.
#pragma once

#include <cstdint>
#include <vector>

#include "profile/profile.h"

namespace layerprof::profile {

struct ClockReading {
  LayerId layer = no_layer;
  // A wrapper and the module inside it are one layer, and one call may pass through both.
  bool is_of_wrapper = false;
  int64_t calls = 0;
  double forward_ns = 0;  // Both leave out the layer's children.
  double backward_ns = 0;
};

struct ClockRun {
  Nanoseconds duration = 0;
  std::vector<ClockReading> readings;  // A layer may have none, or several.
};

}  // namespace layerprof::profile
