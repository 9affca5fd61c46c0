// The two algorithms for a MatrixProduct. Exactly one applies to each, whatever its number of rows,
// so weights can be packed before any shape is known.
#pragma once

#include "engine/cpu/kernel.h"
#include "engine/problems/matrix_product.h"

namespace layerprof::engine::cpu::rows {

extern const Algorithm<MatrixProduct> panel_algorithm;
extern const Algorithm<MatrixProduct> winograd_algorithm;

bool suits_winograd(const MatrixProduct& problem);

// The choices that are used without a plan. They take no search, since every new length needs one.
Choice usual_panel_choice(const MatrixProduct& problem, const Machine& machine);
Choice usual_winograd_choice(const MatrixProduct& problem, const Machine& machine);

inline Choice usual_choice(const MatrixProduct& problem, const Machine& machine) {
  return suits_winograd(problem) ? usual_winograd_choice(problem, machine)
                                 : usual_panel_choice(problem, machine);
}

// A kernel reads its bias, if it has one, in whole panels.
inline constexpr int64_t widest_panel = 64;

}  // namespace layerprof::engine::cpu::rows
