#include "report/finding_lists.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>
#include <utility>

namespace layerprof::report {

std::vector<std::string> list_findings_of_sweep(std::span<const analyze::Result> results) {
  std::map<int, int> shapes_with;  // By rule.
  for (const analyze::Result& result : results) {
    for (const analyze::Finding& finding : result.findings) ++shapes_with[finding.rule];
  }
  std::vector<std::string> texts;
  for (const analyze::Result& result : results) {
    for (const analyze::Finding& finding : result.findings) {
      const int others = std::exchange(shapes_with[finding.rule], 0) - 1;
      if (others < 0) continue;
      const std::string also = others > 0 ? fmt::format(" (and {} more)", others) : "";
      texts.push_back(results.size() == 1 ? finding.text
                                          : fmt::format("{}{}: {}", result.context.run_case.title,
                                                        also, finding.text));
    }
  }
  return texts;
}

std::vector<std::string> list_findings_of_backends(std::span<const analyze::Result> results) {
  std::map<std::pair<int, std::vector<std::string>>, std::vector<std::string>> backends_with;
  for (const analyze::Result& result : results) {
    for (const analyze::Finding& finding : result.findings) {
      backends_with[{finding.rule, finding.rows}].push_back(result.context.contender_name());
    }
  }
  std::vector<std::string> texts;
  for (const analyze::Result& result : results) {
    for (const analyze::Finding& finding : result.findings) {
      const auto names = std::exchange(backends_with.at({finding.rule, finding.rows}), {});
      if (names.empty()) continue;
      const std::string also =
          names.size() > 1 ? fmt::format(" (and {})", fmt::join(std::span(names).subspan(1), ", "))
                           : "";
      texts.push_back(fmt::format("{}{}: {}", names.front(), also, finding.text));
    }
  }
  return texts;
}

}  // namespace layerprof::report
