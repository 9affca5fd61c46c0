#include "analyze/findings/findings.h"

#include <algorithm>

#include "analyze/findings/rules.h"

namespace layerprof::analyze {

void add_findings(std::span<Result> results) {
#define LAYERPROF_LIST_RULE(kind, function) {kind, function},
  constexpr std::pair<std::string_view, Rule*> rules[] = {LAYERPROF_RULES(LAYERPROF_LIST_RULE)};
#undef LAYERPROF_LIST_RULE
  for (Result& result : results) {
    result.findings.clear();
    // The gaps that --filter leaves in a trace would be taken for faults.
    if (result.context.count_lost(profile::filtered_events_counter) > 0) continue;
    for (int number = 0; const auto& [kind, rule] : rules) {
      ++number;
      std::optional<Finding> finding = rule(result, results);
      // After running out of memory, speed is beside the point.
      if (!finding || (result.memory && result.memory->failure && !finding->bytes)) continue;
      finding->kind = kind;
      finding->rule = number;
      result.findings.push_back(std::move(*finding));
    }
    std::ranges::stable_sort(result.findings, std::greater(), [](const Finding& finding) {
      return std::pair(finding.ms, finding.bytes);
    });
  }
}

}  // namespace layerprof::analyze
