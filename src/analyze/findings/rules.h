// The rules, a file each. A rule gets one result and all of the report's, and leaves `kind` to the
// list in findings.cpp. docs/findings.md explains them.
#pragma once

#include <optional>
#include <span>

#include "analyze/report.h"

namespace layerprof::analyze {

using Rule = std::optional<Finding>(const Result& result, std::span<const Result> all);

Rule find_below_roofline;
Rule find_device_idle;
Rule find_faster_kernel;
Rule find_host_sync;
Rule find_launch_bound;
Rule find_layout_copies;
Rule find_no_batch_gain;
Rule find_same_shape_differs;
Rule find_slow_rank;
Rule find_startup_cost;
Rule find_tiny_calls;
Rule find_unfused_elementwise;

}  // namespace layerprof::analyze
