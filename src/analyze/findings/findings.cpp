#include "analyze/findings/findings.h"

#include <algorithm>

#include "analyze/findings/rules.h"

namespace layerprof::analyze {

void add_findings(std::span<Result> results) {
  constexpr std::pair<std::string_view, Rule*> rules[] = {
      {"below-roofline", find_below_roofline}, {"device-idle", find_device_idle},
      {"faster-kernel", find_faster_kernel},   {"host-sync", find_host_sync},
      {"launch-bound", find_launch_bound},     {"layout-copies", find_layout_copies},
      {"no-batch-gain", find_no_batch_gain},   {"same-shape-differs", find_same_shape_differs},
      {"slow-rank", find_slow_rank},           {"startup-cost", find_startup_cost},
      {"tiny-calls", find_tiny_calls},         {"unfused-elementwise", find_unfused_elementwise},
  };
  for (Result& result : results) {
    result.findings.clear();
    // The gaps that --filter leaves in a trace would be taken for faults.
    if (result.context.count_lost(profile::filtered_events_counter) > 0) continue;
    for (const auto& [kind, rule] : rules) {
      std::optional<Finding> finding = rule(result, results);
      if (!finding) continue;
      finding->kind = kind;
      result.findings.push_back(std::move(*finding));
    }
    std::ranges::stable_sort(result.findings, std::greater(), &Finding::ms);
  }
}

}  // namespace layerprof::analyze
