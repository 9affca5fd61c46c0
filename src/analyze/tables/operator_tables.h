// The calls of operators, grouped by name, by name and shapes, and by the layer that made them.
#pragma once

#include "analyze/report.h"
#include "analyze/timeline/span_costs.h"

namespace layerprof::analyze {

// Fills in `ops`, `ops_by_shape`, `layer_ops` and `uncounted_ops`. Times are plain durations, as
// other tools give them, and are not shared between threads.
void add_operator_tables(const profile::Profile& profile, const Timeline& timeline,
                         const Tally& tally, const SpanCosts& costs, Result& result);

}  // namespace layerprof::analyze
