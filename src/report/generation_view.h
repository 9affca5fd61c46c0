// The first screen of a generation: how fast it is, what owns each phase, and what bounds it.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "analyze/phases/generations.h"
#include "report/sections.h"

namespace layerprof::report {

// "First token after 590 ms, then 30.1 tokens a second". Of several, it gives the ranges.
Headline headline_of(std::span<const analyze::GenerationResults> generations);

// "Decode: 33.2 ms a step, at a context of 272 tokens"
std::string describe_phase(const analyze::Result& result);

// A sentence on the ceiling that bounds a phase. Empty if the ceilings or the work are unknown.
std::string describe_bound(const analyze::Result& result);

// `results` are the phases of one model. With one back end, these sections say all. With several,
// there is only the first, and the back ends are still to be compared phase by phase.
std::vector<Section> lay_out_generation(std::span<const analyze::Result> results);

}  // namespace layerprof::report
