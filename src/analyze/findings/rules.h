// The list of rules. Each kind is a file in this folder, and docs/findings.md explains them.
#pragma once

#include <optional>
#include <span>

#include "analyze/report.h"

// The kind of finding, as reports name it, and the function that looks for it.
#define LAYERPROF_RULES(RULE)                               \
  RULE("below-roofline", find_below_roofline)               \
  RULE("cache-copies", find_cache_copies)                   \
  RULE("device-idle", find_device_idle)                     \
  RULE("exposed-communication", find_exposed_communication) \
  RULE("faster-kernel", find_faster_kernel)                 \
  RULE("host-sync", find_host_sync)                         \
  RULE("launch-bound", find_launch_bound)                   \
  RULE("layout-copies", find_layout_copies)                 \
  RULE("memory-bound-decode", find_memory_bound_decode)     \
  RULE("memory-peak", find_attention_scores)                \
  RULE("memory-peak", find_checkpointing)                   \
  RULE("memory-peak", find_large_logits)                    \
  RULE("memory-peak", find_optimizer_state)                 \
  RULE("memory-peak", find_smaller_batch)                   \
  RULE("memory-peak", find_spare_memory)                    \
  RULE("no-batch-gain", find_no_batch_gain)                 \
  RULE("outside-model", find_outside_model)                 \
  RULE("padding", find_padding)                             \
  RULE("same-shape-differs", find_same_shape_differs)       \
  RULE("slow-quantised", find_slow_quantised)               \
  RULE("slow-rank", find_slow_rank)                         \
  RULE("small-kernels", find_small_kernels)                 \
  RULE("startup-cost", find_startup_cost)                   \
  RULE("tensor-cores-unused", find_tensor_cores_unused)     \
  RULE("tiny-calls", find_tiny_calls)                       \
  RULE("unaligned-sizes", find_unaligned_sizes)             \
  RULE("unfused-attention", find_unfused_attention)         \
  RULE("unfused-elementwise", find_unfused_elementwise)     \
  RULE("unused-logits", find_unused_logits)

namespace layerprof::analyze {

// A rule gets one result and all of the report's. It leaves the finding's `kind` to the list.
using Rule = std::optional<Finding>(const Result& result, std::span<const Result> all);

#define LAYERPROF_DECLARE_RULE(kind, function) Rule function;
LAYERPROF_RULES(LAYERPROF_DECLARE_RULE)
#undef LAYERPROF_DECLARE_RULE

}  // namespace layerprof::analyze
