// A step with a packed matrix, made ready for its shapes.
#pragma once

#include "engine/backend.h"
#include "engine/cpu/rows/packed_matrices.h"
#include "engine/cpu/rows/steps.h"

namespace layerprof::engine::cpu::rows {

// The step is a Multiply, or a Convolve in a lower precision. This also completes its label.
std::unique_ptr<RowStep> make_product(const Step& step, const PackedMatrix& matrix,
                                      const Settings& settings, const Machine& machine,
                                      StepLabel& label);

}  // namespace layerprof::engine::cpu::rows
