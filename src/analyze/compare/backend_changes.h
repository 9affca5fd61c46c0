// How back ends that took turns at one model differ, layer by layer.
#pragma once

#include <optional>

#include "analyze/report.h"
#include "profile/profile.h"

namespace layerprof::analyze {

// The ratio of `after`'s plain runs to those of `before`, with which they were interleaved.
std::optional<measure::Ratio> whole_run_ratio(const profile::Profile& before,
                                              const profile::Profile& after);

// Faster or slower if the ratio is surely more than 1% from 1, and otherwise the same.
Verdict verdict_on(const measure::Ratio& ratio);

// Appends the changes between two of the report's results; a ratio is after over before. The whole
// run's change comes first, and is `whole_ratio`. The layers' are of their total profiled times.
void add_backend_changes(int before, int after, const measure::Ratio& whole_ratio, Report& report);

}  // namespace layerprof::analyze
