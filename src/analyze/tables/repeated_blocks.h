// Finds the layers that repeat one block, as a transformer's do.
#pragma once

#include <string>
#include <vector>

#include "analyze/report.h"

namespace layerprof::analyze {

// A layer's path without its parent's.
std::string_view own_name(const std::vector<LayerRow>& layers, int id);

// For each layer, its own name with a star for its number if it is one of several repeated blocks,
// and otherwise an empty text. Blocks are numbered siblings of which most have the same type, the
// same children and about the same FLOPs.
std::vector<std::string> find_repeated_blocks(const Result& result);

}  // namespace layerprof::analyze
