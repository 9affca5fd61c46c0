// The ranks of one job, side by side.
#pragma once

#include <span>

#include "analyze/report.h"
#include "report/sections.h"

namespace layerprof::report {

// `straggler` is one of `results`, and gets a section of its own, with its warnings.
Section rank_section(std::span<const analyze::Result> results, const analyze::Result& straggler);

}  // namespace layerprof::report
