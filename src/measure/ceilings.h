// Measures the most that this machine can do: the roof of a roofline.
#pragma once

#include <cstdint>
#include <vector>

#include "measure/clock.h"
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
  double waiting_share = 0;           // How disturbed the measurement was: see ContentionMeter.
};

// Takes about a second.
Ceilings measure_ceilings(const Processor& processor, int threads, const Clock& clock);

}  // namespace layerprof::measure
