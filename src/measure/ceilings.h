// Measures the most that this machine can do: the roof of a roofline.
#pragma once

#include <cstdint>
#include <vector>

#include "platform/processor.h"

namespace layerprof::measure {

struct Ceilings {
  struct Bandwidth {
    int64_t working_set_bytes = 0;  // Over all threads.
    double gbytes_per_s = 0;
  };

  double gflops = 0;
  double int8_gops = 0;
  std::vector<Bandwidth> bandwidths;  // One for each level of cache, and last main memory's.
  bool was_disturbed = false;         // See Peaks.
};

// Takes one to three seconds.
Ceilings measure_ceilings(const Processor& processor, int threads);

}  // namespace layerprof::measure
