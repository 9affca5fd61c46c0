// What changed between two saved profiles.
#pragma once

#include <vector>

#include "analyze/report.h"
#include "report/options.h"
#include "report/sections.h"

namespace layerprof::report {

// A section for each of the report's comparisons.
std::vector<Section> lay_out_comparisons(const analyze::Report& report, const Options& options);

}  // namespace layerprof::report
