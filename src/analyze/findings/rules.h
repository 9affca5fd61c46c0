// The list of rules. Each is a file in this folder, and docs/findings.md explains them.
#pragma once

#include <optional>
#include <span>

#include "analyze/report.h"

// The kind of finding, as reports name it, and the function that looks for it.
#define LAYERPROF_RULES(RULE)                         \
  RULE("below-roofline", find_below_roofline)         \
  RULE("device-idle", find_device_idle)               \
  RULE("faster-kernel", find_faster_kernel)           \
  RULE("host-sync", find_host_sync)                   \
  RULE("launch-bound", find_launch_bound)             \
  RULE("layout-copies", find_layout_copies)           \
  RULE("no-batch-gain", find_no_batch_gain)           \
  RULE("outside-model", find_outside_model)           \
  RULE("same-shape-differs", find_same_shape_differs) \
  RULE("slow-rank", find_slow_rank)                   \
  RULE("startup-cost", find_startup_cost)             \
  RULE("tiny-calls", find_tiny_calls)                 \
  RULE("unfused-elementwise", find_unfused_elementwise)

namespace layerprof::analyze {

// A rule gets one result and all of the report's. It leaves the finding's `kind` to the list.
using Rule = std::optional<Finding>(const Result& result, std::span<const Result> all);

#define LAYERPROF_DECLARE_RULE(kind, function) Rule function;
LAYERPROF_RULES(LAYERPROF_DECLARE_RULE)
#undef LAYERPROF_DECLARE_RULE

}  // namespace layerprof::analyze
