// Activations and arithmetic that each make a pass of their own over memory.
#include <fmt/format.h>

#include <algorithm>

#include "analyze/findings/evidence.h"
#include "analyze/findings/rules.h"
#include "platform/text.h"

namespace layerprof::analyze {
namespace {

// The part of the passes' time that an optimizer's operators took.
double optimizer_ms(const Result& result, const Evidence& passes) {
  double ms = 0;
  for (const LayerOpRow& row : result.layer_ops) {
    if (result.layers[row.layer].role != profile::LayerRole::optimizer) continue;
    if (passes.rows.contains(row.op.name)) ms += row.op.self_ms.value_or(0);
    for (const CallRow& kernel : row.kernels) {
      if (passes.rows.contains(kernel.name)) ms += kernel.total_ms.value_or(0);
    }
  }
  return ms;
}

std::string advice_for_passes(const Result& result, std::span<const Result> all,
                              const Evidence& passes) {
  if (2 * optimizer_ms(result, passes) > passes.ms) {
    return "Most of it is the optimizer's: make that with fused=True.";
  }
  const Executor executor = result.executor();
  if (executor == Executor::other) {
    return "Fuse them into the operator before: try torch.compile, or a runtime that optimises the "
           "graph.";
  }
  if (result.context.runtime.fused == false)
    return "That is what fusion is worth here: leave out --no-fuse.";
  if (executor == Executor::engine) {
    return "Neither the engine nor the runtime could fuse them; an activation fuses best straight "
           "after a convolution.";
  }
  const std::optional<std::string_view> engine = engine_to_try(result, all);
  return fmt::format("The runtime could not fuse them; try {}activations that it can.",
                     engine ? fmt::format("--backend {}, or ", *engine) : "");
}

}  // namespace

std::optional<Finding> find_unfused_elementwise(const Result& result, std::span<const Result> all) {
  constexpr double least_share = 0.2;
  const std::vector<WorkRow> rows = list_work(result);
  Evidence passes;
  for (const WorkRow& row : rows) {
    // PyTorch's casts and copies on a GPU are elementwise kernels too, and fuse as well as any.
    const bool is_cast =
        row.category == graph::Category::copy && contains(row.name, "elementwise_kernel");
    if ((row.category == graph::Category::elementwise || is_cast) && !row.is_fused)
      passes.add(row.name, row.ms);
  }
  // Under a costly profiler, every small node looks large.
  const double share =
      passes.ms / total_ms(rows) - std::max(result.remaining_overhead.value_or(0), 0.0) / 2;
  // A GPU that mostly waits would gain nothing from shorter kernels.
  if (passes.rows.empty() || share < least_share || is_starved(result, all)) return std::nullopt;
  return passes.finding(
      fmt::format("{} goes to elementwise work that runs on its own, and reads and writes its "
                  "whole tensor to do almost nothing: {}. {}",
                  time_and_share(passes.ms, whole_ms(result, rows)), passes.names(),
                  advice_for_passes(result, all, passes)));
}

}  // namespace layerprof::analyze
