// A fixed piece of work whose speed tells how fast the machine was while a model was measured.
#pragma once

#include "measure/interleave.h"

namespace layerprof::measure {

// The real loop, on `threads` cores at once.
ReferenceLoop make_reference_loop(int threads);

}  // namespace layerprof::measure
