// Tells a comparison of a model of repeated blocks in a few rows.
#pragma once

#include <vector>

#include "analyze/report.h"

namespace layerprof::analyze {

// The comparison's rows, with the layers of the blocks replaced by their groups. A layer keeps its
// own row if it has changed and most of its group has not. The changes come first, largest first.
std::vector<Change> list_grouped_changes(const Report& report, const Comparison& comparison);

}  // namespace layerprof::analyze
