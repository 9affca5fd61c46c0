// How back ends that took turns at one model differ, layer by layer.
#pragma once

#include <span>
#include <vector>

#include "analyze/report.h"
#include "profile/profile.h"

namespace layerprof::analyze {

// The ratio of `after`'s plain runs to those of `before`, with which they were interleaved.
std::optional<measure::Ratio> whole_run_ratio(const profile::Profile& before,
                                              const profile::Profile& after);

// "faster" or "slower" if the ratio is surely more than 1% from 1, and else "same".
std::string verdict_on(const measure::Ratio& ratio);

// Each back end against the first of its shape. A ratio is after over before. The root's change
// comes first, and is that of the plain runs; the layers' are of their total profiled times.
std::vector<Change> compare_backends(std::span<const profile::Profile> profiles,
                                     std::span<const Result> results);

}  // namespace layerprof::analyze
