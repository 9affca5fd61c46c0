// Copies that only put a tensor's elements in another order.
#include <fmt/format.h>

#include <algorithm>

#include "analyze/findings/evidence.h"
#include "analyze/findings/rules.h"

namespace layerprof::analyze {
namespace {

std::string advice_for_copies(const Result& result, std::span<const Result> all,
                              const Evidence& copies) {
  const Executor executor = result.executor();
  if (executor == Executor::other) {
    return "Neighbouring operators disagree about it. Keep one layout from end to end, such as "
           "channels_last, and replace the operators that force another.";
  }
  double inserted_ms = 0;
  for (const NodeRow& node : result.nodes) {
    if (node.layer_role == profile::LayerRole::inserted && copies.rows.contains(name_of(node))) {
      inserted_ms += working_ms(result, node);
    }
  }
  if (2 * inserted_ms < copies.ms) {
    return "Change the model so that neighbouring layers take their axes in the same order.";
  }
  if (executor == Executor::engine) {
    return "The engine makes them where a tensor comes from the runtime or goes back to it; --view "
           "nodes shows where.";
  }
  const std::optional<std::string_view> engine = engine_to_try(result, all);
  return fmt::format(
      "The runtime inserts them around operators that it cannot run in its own layout{}.",
      engine ? fmt::format("; try --backend {}", *engine) : "");
}

}  // namespace

std::optional<Finding> find_layout_copies(const Result& result, std::span<const Result> all) {
  constexpr double least_share = 0.05;
  const std::vector<WorkRow> rows = list_work(result);
  Evidence copies;
  for (const WorkRow& row : rows) {
    if (row.category != graph::Category::layout) continue;
    // PyTorch's `contiguous` leaves the copy to the operators inside it, or else makes none.
    if (row.op == nullptr) {
      copies.add(row.name, row.ms);
    } else if (row.op->total_ms > row.op->self_ms) {
      copies.add(row.name, row.op->total_ms);
    }
  }
  // Under a costly profiler, every small node looks large.
  const double share =
      copies.ms / total_ms(rows) - std::max(result.remaining_overhead.value_or(0), 0.0) / 4;
  if (copies.rows.empty() || share < least_share) return std::nullopt;
  return copies.finding(fmt::format("{} goes to copies that only change a tensor's layout: {}. {}",
                                    time_and_share(copies.ms, whole_ms(result, rows)),
                                    copies.names(), advice_for_copies(result, all, copies)));
}

}  // namespace layerprof::analyze
