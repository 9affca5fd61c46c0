// Decides which differences between two sides are more than noise.
#pragma once

#include <optional>
#include <vector>

#include "analyze/compare/line_up.h"
#include "analyze/compare/machine_change.h"

namespace layerprof::analyze {

struct Judgement {
  std::vector<Change> changes;  // The whole run's, then the real changes, the largest first.
  double drift = 1;             // See Comparison.
  std::vector<Change> group_changes;
};

// `has_same_settings` says that only the machine or the model could have changed.
Judgement judge(const LineUp& lined, const std::optional<MachineChange>& machine,
                bool has_same_settings);

}  // namespace layerprof::analyze
