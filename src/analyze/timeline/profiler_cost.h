// Takes the profiler's own cost out of a timeline, so that small calls get their true shares.
#pragma once

#include "profile/profile.h"

namespace layerprof::analyze {

// The profile must have plain runs that alternated with its profiled ones. Its spans, runs and
// allocations are moved closer together, and its context says by how much a run became shorter.
// Nothing is changed where a GPU or several threads did the calls, since the cost then overlaps
// other work. docs/measurement.md gives the method.
void take_out_profiler_cost(profile::Profile& profile);

}  // namespace layerprof::analyze
