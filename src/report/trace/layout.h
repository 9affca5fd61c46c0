// How a timeline is laid out for a viewer, which can draw only slices that nest.
#pragma once

#include <cstdint>
#include <vector>

#include "analyze/timeline/timeline.h"

namespace layerprof::report {

// A layer that was not recorded as a span, drawn around a stretch of its work.
struct LayerSlice {
  profile::LayerId layer = profile::no_layer;
  bool is_backward = false;
  int32_t first_span = 0;
  profile::Nanoseconds end = 0;
};

struct TraceLayout {
  // For each span. Kernels that overlap on a stream get lanes of their own; all else is in lane 0.
  std::vector<int32_t> lanes;
  std::vector<LayerSlice> slices;  // By first span, and the outermost first.
};

TraceLayout lay_out_trace(const profile::Profile& profile, const analyze::Timeline& timeline);

}  // namespace layerprof::report
