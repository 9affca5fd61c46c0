// The table of the nodes that were executed.
#pragma once

#include <vector>

#include "analyze/report.h"
#include "analyze/tables/fusions.h"
#include "analyze/timeline/tally.h"

namespace layerprof::analyze {

// A node's row, with all but its times.
NodeRow describe_node(const profile::Profile& profile, const profile::Site& site,
                      std::span<const SpannedLayer> spanned);

// The time in which a site did its work, for its rate. Where there is a GPU that is the GPU's time,
// unless the site did its arithmetic on the host.
double working_ms(const profile::Site& site, const Times& times, const Tally& tally);

inline bool has_node_row(const profile::Site& site, const Times& times) {
  return site.kind == profile::SiteKind::node && times.calls.mean() > 0;
}

// The part of a run of ONNX Runtime in which no node was running. Unknown for other sources.
Figure time_outside_nodes(const Result& result);

// In the order in which they ran.
std::vector<NodeRow> make_node_table(const profile::Profile& profile, const Tally& tally);

}  // namespace layerprof::analyze
