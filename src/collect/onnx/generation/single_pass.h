// A decoder that is run for one pass, like any other model.
#pragma once

#include <set>

#include "collect/onnx/generation/decoder_model.h"

namespace layerprof::collect {

// Changes the sizes that were only assumed, so that the mask covers the cache and the new tokens,
// and the cache's heads have the size of the new keys'. `chosen` are the inputs whose shapes the
// user gave. Returns the sizes of the pass, or nothing if the decoder has no cache.
std::optional<StepSizes> reconcile_sizes(const DecoderModel& model,
                                         const std::set<std::string>& chosen, ShapeCase& planned);

}  // namespace layerprof::collect
