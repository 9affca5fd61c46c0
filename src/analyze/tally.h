// Adds up a profile's spans run by run, for each site, operator and layer.
#pragma once

#include <map>
#include <vector>

#include "measure/statistics.h"
#include "profile/profile.h"

namespace layerprof::analyze {

// Over the runs that were kept, one value a run.
struct Times {
  measure::Moments calls;
  measure::Moments self_ms;
  measure::Moments total_ms;
};

struct Tally {
  int64_t dropped_runs = 0;
  measure::Moments run_ms;
  measure::Moments unattributed_ms;
  std::vector<Times> sites;
  std::map<profile::StringId, Times> ops;
  std::vector<Times> layers;  // Their calls are not counted here.
};

// Disturbed runs are dropped whole, so that the means still add up.
Tally tally_runs(const profile::Profile& profile);

}  // namespace layerprof::analyze
