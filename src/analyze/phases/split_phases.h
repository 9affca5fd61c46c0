// Splits a recording of a PyTorch generation into a profile for each phase.
#pragma once

#include <span>
#include <vector>

#include "profile/profile.h"

namespace layerprof::analyze {

// The time of each step of one generation that ran with no profiler.
using PlainSteps = std::vector<profile::Nanoseconds>;

// Each step becomes a run. Prompts of different sizes get a profile each, and the decode steps
// share one. With `plain`, each run of `whole` must be one generation, with the same steps as
// those. Throws Error if the profile has no timeline, or no generation in it.
std::vector<profile::Profile> split_phases(const profile::Profile& whole,
                                           std::span<const PlainSteps> plain = {});

}  // namespace layerprof::analyze
