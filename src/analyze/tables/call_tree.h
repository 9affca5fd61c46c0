// What ran in each layer: its operators as they call each other, and the kernels that they launch.
#pragma once

#include <vector>

#include "analyze/report.h"
#include "analyze/tables/roofline.h"
#include "profile/profile.h"

namespace layerprof::analyze {

inline constexpr int no_call = -1;

// All the calls of one name at one place. Times are plain durations, and means per run.
struct Call {
  profile::LayerId layer = profile::no_layer;  // A row of the result's table of layers.
  int caller = no_call;                        // An earlier call in the same layer.
  profile::SiteKind kind = profile::SiteKind::op;
  bool is_backward = false;
  std::vector<profile::SiteId> sites;  // One for each shape. Never empty.

  Figure count;
  Figure self_ms;    // On the host.
  Figure total_ms;   // With what it calls in the same layer.
  Figure stddev_ms;  // Known only for a node.
  Figure device_ms;  // With what it calls.
  WorkSum work;      // With what it calls.
};

// A kernel's caller is the operator that launched it, and not the function of the GPU's API.
std::vector<Call> gather_calls(const profile::Profile& profile);

}  // namespace layerprof::analyze
