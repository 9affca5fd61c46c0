// Kernels that end sooner than the host can launch the next.
#include <fmt/format.h>

#include "analyze/findings/evidence.h"
#include "analyze/findings/rules.h"
#include "platform/time_scale.h"

namespace layerprof::analyze {

std::optional<Finding> find_launch_bound(const Result& result, std::span<const Result>) {
  constexpr double fewest_launches = 30;
  constexpr double longest_kernel_ms = 0.03;
  constexpr double longest_gap_ms = 0.2;  // A framework takes tens of microseconds for a launch.
  if (!result.is_led_by_device()) return std::nullopt;
  double launches = 0;
  for (const CallRow& kernel : result.kernels) launches += kernel.calls.value_or(0);
  const double busy_ms = *result.device.busy_ms;
  const double idle_ms = *result.device.span_ms - busy_ms;
  if (launches < fewest_launches || idle_ms <= busy_ms || busy_ms > longest_kernel_ms * launches ||
      idle_ms > longest_gap_ms * launches) {
    return std::nullopt;
  }
  const bool is_graph = result.executor() != Executor::other;
  return Finding{.ms = idle_ms,
                 .text = fmt::format(
                     "The GPU waits for {}: its {:.0f} kernels take {} each, and the host needs {} "
                     "more to launch the next. Try CUDA graphs{} or a larger batch.",
                     time_and_share(idle_ms, *result.device.span_ms), launches,
                     format_time(busy_ms / launches), format_time(idle_ms / launches),
                     is_graph ? "" : ", torch.compile,")};
}

}  // namespace layerprof::analyze
