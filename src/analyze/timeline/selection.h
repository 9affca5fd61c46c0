// Cuts a trace down to one step or one GPU.
#pragma once

#include "profile/profile.h"

namespace layerprof::analyze {

// Keeps what began during ProfilerStep#`step`, on any thread, and the GPU work that was launched
// then, whenever it ran.
// Throws an Error that lists the steps if there is none with that number.
void select_step(profile::Profile& profile, int64_t step);

// Drops the work of the other GPUs. Throws an Error that lists them if there is none with that
// number.
void select_device(profile::Profile& profile, int64_t device);

}  // namespace layerprof::analyze
