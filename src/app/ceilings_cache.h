// This machine's ceilings, measured once for each processor and number of threads.
#pragma once

#include <span>

#include "profile/profile.h"

namespace layerprof::app {

struct MachineCeilings {
  profile::Ceilings ceilings;
  // The threads kept losing their cores, so the ceilings are probably too low. They are measured
  // again each time until that stops, and the highest figures are kept.
  bool was_disturbed = false;
};

// A cache that cannot be read or written only costs the time that it takes to measure.
MachineCeilings machine_ceilings(int threads, bool ignores_cache = false);

// Gives these profiles of runs on the CPU their ceilings, with a warning if those are doubtful.
//
// A virtual machine can be slowed with no sign of it, and a ceiling that was measured then is too
// low. So if most of the arithmetic in a profile is faster than its ceiling, the ceilings are
// measured again, and the higher of each is kept.
void add_ceilings(std::span<profile::Profile* const> profiles, int threads);

}  // namespace layerprof::app
