// Gives each span its layer: ranges form the tree, backward goes to the layer of its forward
// operator, and GPU work to the layer that launched it.
#pragma once

#include "analyze/timeline/timeline.h"

namespace layerprof::analyze {

// Fills in the timeline's layers and owners. Its nesting and launches must be known.
void assign_layers(const profile::Profile& profile, Timeline& timeline);

}  // namespace layerprof::analyze
