// Small copies to the host, for each of which it stops and waits.
#include <fmt/format.h>

#include "analyze/findings/evidence.h"
#include "analyze/findings/rules.h"
#include "platform/text.h"
#include "platform/time_scale.h"

namespace layerprof::analyze {

std::optional<Finding> find_host_sync(const Result& result, std::span<const Result>) {
  constexpr double fewest_copies = 20;
  constexpr double longest_copy_ms = 0.01;
  constexpr double least_per_launch = 0.05;  // One read of the loss in a step is no fault.
  Evidence stops;
  double launches = 0;
  for (const CallRow& kernel : result.kernels) {
    launches += kernel.calls.value_or(0);
    const bool is_download =
        kernel.kind == profile::SiteKind::memcpy &&
        (contains(kernel.name, "DtoH") || contains(kernel.name, "Device-to-Host"));
    if (is_download && kernel.total_ms < longest_copy_ms * kernel.calls.value_or(0))
      stops.add(kernel.name, 0, kernel.calls);
  }
  const double copies = stops.calls;
  for (const CallRow& call : result.api) {
    if (is_wait(call)) stops.add(call.name, call.total_ms, call.calls);
  }
  const double waits = stops.calls - copies;
  if (copies < fewest_copies || waits < copies / 2 || copies < least_per_launch * launches)
    return std::nullopt;
  const bool is_graph = result.executor() != Executor::other;
  return stops.finding(fmt::format(
      "The host fetches {:.0f} tiny results from the GPU and waits for it {:.0f} times, for {} in "
      "all; each wait also empties the GPU's queue. {}",
      copies, waits, format_time(stops.ms),
      is_graph
          ? "Look for nodes that run on the CPU, and for sizes or branches that depend on data."
          : "Look for .item(), .cpu(), or a branch or an index on a GPU value."));
}

}  // namespace layerprof::analyze
