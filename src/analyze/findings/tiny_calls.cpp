// Operators that are called so often that the calls cost more than their work.
#include <fmt/format.h>

#include <algorithm>

#include "analyze/findings/evidence.h"
#include "analyze/findings/rules.h"
#include "platform/time_scale.h"

namespace layerprof::analyze {

std::optional<Finding> find_tiny_calls(const Result& result, std::span<const Result>) {
  constexpr double fewest_calls = 1000;
  constexpr double longest_call_ms = 0.003;
  constexpr double least_share = 0.05;
  // A long trace has many calls of everything, so they must also be many for each real operator.
  constexpr double least_ratio = 10;
  Evidence tiny;
  double ops_ms = 0;
  double other_calls = 0;
  for (const OpRow& op : result.ops) {
    ops_ms += op.self_ms.value_or(0);
    if (!op.calls || !op.self_ms) continue;
    if (*op.self_ms > longest_call_ms * *op.calls) {
      other_calls += *op.calls;
    } else if (*op.calls >= fewest_calls) {
      tiny.add(op.name, op.self_ms, op.calls);
    }
  }
  const double working_ms = std::max(ops_ms, result.device.busy_ms.value_or(0));
  if (tiny.rows.empty() || tiny.ms < least_share * working_ms ||
      tiny.calls < least_ratio * other_calls)
    return std::nullopt;
  return tiny.finding(fmt::format(
      "{} goes to {:.0f} calls of {}, at {} each. Something loops over a tensor an element or a "
      "row at a time; replace the loop by one operation on the whole, or move it out of the run.",
      time_and_share(tiny.ms, result.profiled_ms.value_or(ops_ms)), tiny.calls, tiny.names(),
      format_time(tiny.ms / tiny.calls)));
}

}  // namespace layerprof::analyze
