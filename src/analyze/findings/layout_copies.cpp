// Copies that only put a tensor's elements in another order.
#include <fmt/format.h>

#include <algorithm>

#include "analyze/findings/evidence.h"
#include "analyze/findings/rules.h"

namespace layerprof::analyze {

std::optional<Finding> find_layout_copies(const Result& result, std::span<const Result>) {
  constexpr double least_share = 0.05;
  const std::vector<WorkRow> rows = list_work(result);
  Evidence copies;
  const auto contiguous = std::ranges::find(result.ops, "aten::contiguous", &OpRow::name);
  if (contiguous != result.ops.end() && result.kernels.empty() && result.api.empty()) {
    // Its total holds the clone and the copy inside it, which must not be counted again.
    copies.add(contiguous->name, contiguous->total_ms);
  }
  for (const WorkRow& row : rows) {
    const bool is_copy =
        result.kernels.empty()
            ? has_word(row.what, "transpose reorder reorderinput reorderoutput reformat") &&
                  !row.what.starts_with("aten::")
            : has_part(row.what, "nchwtonhwc nhwctonchw transpose");
    if (is_copy && !has_part(row.what, "conv gemm")) copies.add(row.name, row.ms);
  }
  // Under a costly profiler, every small node looks large.
  const double share = copies.ms / total_ms(rows) - std::max(result.overhead.value_or(0), 0.0) / 4;
  if (copies.rows.empty() || rows.empty() || share < least_share) return std::nullopt;
  return copies.finding(
      fmt::format("{} goes to copies that only change a tensor's layout: {}. Neighbouring "
                  "operators disagree about "
                  "it. Keep one layout from end to end, such as channels_last, and replace the "
                  "operators that force another.",
                  time_and_share(copies.ms, total_ms(rows)), copies.names()));
}

}  // namespace layerprof::analyze
