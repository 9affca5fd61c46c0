// The table of layers: a row for each of the timeline's, in its order.
#pragma once

#include <vector>

#include "analyze/report.h"
#include "analyze/timeline/span_costs.h"
#include "analyze/timeline/tally.h"

namespace layerprof::analyze {

std::vector<LayerRow> make_layer_table(const profile::Profile& profile, const Timeline& timeline,
                                       const Tally& tally, const SpanCosts& costs);

// Sets `calls` to 0 for each layer that has no calls and no time, and no child that has either.
// Other layers with no recorded calls stay unknown: a ModuleList is never called, and a compiled
// module's calls are not seen.
void mark_uncalled(std::vector<LayerRow>& rows);

}  // namespace layerprof::analyze
