// Finds the spans on the host that are part of a backward pass.
#pragma once

#include "analyze/timeline/timeline.h"

namespace layerprof::analyze {

// Sets `is_backward` in each of the timeline's owners, and its `has_backward`. It marks autograd's
// functions, all that they call, and the communication that they start on other threads.
void mark_backward_pass(const profile::Profile& profile, Timeline& timeline);

}  // namespace layerprof::analyze
