// The table of layers: a row for each of the timeline's, in its order.
#pragma once

#include <vector>

#include "analyze/report.h"
#include "analyze/timeline/span_costs.h"
#include "analyze/timeline/tally.h"

namespace layerprof::analyze {

std::vector<LayerRow> make_layer_table(const profile::Profile& profile, const Timeline& timeline,
                                       const Tally& tally, const SpanCosts& costs);

// Gives 0 calls to the layers of which a recording has no sign. Others with no calls keep theirs
// unknown: a list of modules is never called, and a compiled module's calls are not seen.
void mark_uncalled(std::vector<LayerRow>& rows);

}  // namespace layerprof::analyze
