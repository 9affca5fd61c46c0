// What changed between profiles that were measured apart, and whether it is more than noise.
#pragma once

#include <cstdint>

#include "analyze/compare/case_pairs.h"
#include "analyze/report.h"

namespace layerprof::analyze {

// The report has a comparison for each case that both sides measured, and the first repeat of each
// as its results. Its warnings include find_gaps(). Throws Error if there is no such case.
Report compare(const ComparedSide& before, const ComparedSide& after);

enum class GateAnswer : uint8_t { no, cannot_tell, yes };

// Whether the whole run of one of the report's comparisons is slower by more than `percent`.
GateAnswer is_slower_by(const Report& report, const Comparison& comparison, double percent);

}  // namespace layerprof::analyze
