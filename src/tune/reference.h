// Convolution by its definition, in double precision: what every kernel is held against.
#pragma once

#include <cstdint>

#include "engine/problem.h"

namespace layerprof::tune {

// Element `index` of the output, before any bias. Images are channels-last, and the weights are in
// ONNX's order.
double reference_output(const engine::ConvProblem& problem, const float* input,
                        const float* weights, int64_t index);

}  // namespace layerprof::tune
