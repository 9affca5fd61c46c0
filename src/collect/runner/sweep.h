// Measures several cases one after another, and keeps those that ran when others fail.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "collect/runner/measure_case.h"

namespace layerprof::collect {

struct SweepCase {
  std::string title;
  // For each back end, what is known before it runs. Its profile starts with this context.
  std::vector<profile::Context> contexts;
  // Called when the case's turn comes, so that only one case is in memory at a time. It may throw
  // whatever a runner may.
  std::function<Runners()> make_runners;
  int cycle = 1;  // See measure::Budget.
};

// Returns a profile for each case and back end, in that order. A case that fails has the error in
// its profiles. Throws Error if every case fails, or if one fails through no fault of its own
// before any has run.
std::vector<profile::Profile> sweep(std::span<const SweepCase> cases,
                                    const MeasureOptions& options);

}  // namespace layerprof::collect
