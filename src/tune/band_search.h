// The search for the best size of bands. The gain depends on everything that shares the cache, so
// each size is timed on the whole model.
#pragma once

#include <functional>
#include <optional>

#include "measure/clock.h"

namespace layerprof::tune {

struct BandSearch {
  int64_t largest_map_bytes = 0;  // Among the feature maps that could be cut into bands.
  int64_t default_bytes = 0;
  // Prepares the model with bands of this size, or with none for 0. Returns a function that times
  // one run, or an empty one if the model cannot run that way.
  std::function<std::function<measure::Nanoseconds()>(int64_t band_bytes)> prepare;
  measure::Nanoseconds run_time = 0;  // Roughly, for one run.
  std::function<measure::Nanoseconds()> time_left;
};

// The default, unless another is surely faster. Nothing if there is no choice, or too little time.
std::optional<int64_t> search_bands(const BandSearch& search);

}  // namespace layerprof::tune
