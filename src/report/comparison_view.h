// What changed between two saved profiles.
#pragma once

#include <vector>

#include "analyze/report.h"
#include "report/options.h"
#include "report/sections.h"

namespace layerprof::report {

// Whether the whole run became slower or faster.
Headline headline_of(const analyze::Change& whole, const analyze::Comparison& comparison);

// A section for each of the report's comparisons.
std::vector<Section> lay_out_comparisons(const analyze::Report& report, const Options& options);

// A comparison's rows, without that of the whole run.
std::vector<analyze::Change> choose_changes(const analyze::Report& report,
                                            const analyze::Comparison& comparison,
                                            const Options& options);

}  // namespace layerprof::report
