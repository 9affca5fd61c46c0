// The kernels that the processor has for a problem of any kind.
#pragma once

#include <memory>
#include <vector>

#include "engine/cpu/kernel.h"
#include "engine/problem.h"

namespace layerprof::engine::cpu {

// What every algorithm proposes, by estimated time, with the last resorts at the end. The first is
// the default.
std::vector<Candidate> propose_candidates(const Problem& problem, const Machine& machine);

// Null if the problem and the instruction set do not allow this choice.
std::unique_ptr<Kernel> make_kernel(const Problem& problem, const Choice& choice,
                                    const Routines& routines);

}  // namespace layerprof::engine::cpu
