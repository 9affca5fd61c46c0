// The network that `--demo` profiles.
#pragma once

#include "collect/onnx/model/model.h"

namespace layerprof::collect {

inline constexpr const char* demo_model_name = "espcn";

// ESPCN (Shi et al., 2016), which enlarges a grey image three times, with seeded random weights.
Model demo_model();

}  // namespace layerprof::collect
