// Whether two back ends computed the same thing.
#pragma once

#include <map>
#include <string>

#include "collect/onnx/inputs/tensor_data.h"
#include "collect/onnx/runtime/providers.h"
#include "profile/profile.h"

namespace layerprof::collect {

using Outputs = std::map<std::string, TensorData>;

// The largest difference, as a share of the largest expected value. It is infinite if the shapes
// differ, or only one side has a NaN or an infinity somewhere.
double relative_error(const TensorData& actual, const TensorData& expected);

// Notes the worst output's error in `context`, with a warning if rounding does not explain it.
void check_outputs(const Outputs& actual, const Outputs& expected, const Provider& provider,
                   profile::Context& context);

}  // namespace layerprof::collect
