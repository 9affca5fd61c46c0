// How much of a model has to pass through the processor in each run.
#pragma once

#include "profile/profile.h"

namespace layerprof::analyze {

// The bytes of all the weights and cached keys and values that the profile's calls read, each
// counted once however often it is read.
double count_streamed_bytes(const profile::Profile& profile);

}  // namespace layerprof::analyze
