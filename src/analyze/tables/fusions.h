// Which layers' work ran in the time of others.
#pragma once

#include <vector>

#include "analyze/report.h"

namespace layerprof::analyze {

// Fills in `fused_into` and `absorbed`.
void note_fusions(const profile::Profile& profile, std::vector<LayerRow>& rows);

struct SpannedLayer {
  profile::LayerId layer;
  profile::StringId op;  // Of the first of its nodes that the site replaced.
};

// For each site, the layers whose work it does, each once, in the model's order.
std::vector<std::vector<SpannedLayer>> find_spanned_layers(const profile::Profile& profile);

}  // namespace layerprof::analyze
