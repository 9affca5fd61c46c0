// How a training step's time divides between the forward pass, the backward pass and the rest.
#pragma once

#include <span>
#include <vector>

#include "analyze/report.h"
#include "analyze/tables/call_tree.h"

namespace layerprof::analyze {

// Whether a layer's `self_ms` is part of the forward pass. The optimizer's is not, for one.
bool is_of_forward_pass(profile::LayerRole role);

// For each layer, the part of its `total_ms` that is in neither pass.
std::vector<double> time_outside_passes(std::span<const LayerRow> layers);

// A layer's own time in each pass.
struct LayerPasses {
  int layer = 0;
  double forward_ms = 0;
  double backward_ms = 0;
};

struct Passes {
  double forward_ms = 0;
  double backward_ms = 0;
  std::vector<LayerPasses> layers;  // Those that took time, the longest first.
};

Passes host_passes(const Result& result);

// GPU work belongs to the pass that launched it. `calls` are those of the result's profile.
Passes device_passes(const Result& result, std::span<const Call> calls);

}  // namespace layerprof::analyze
