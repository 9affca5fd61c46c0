// Measures one case on each of its back ends: plain and profiled runs, interleaved.
#pragma once

#include <memory>
#include <vector>

#include "collect/runner/runner.h"

namespace layerprof::collect {

// One for each back end. The first is the baseline, whose outputs the others must match.
using Runners = std::vector<std::unique_ptr<Runner>>;

struct MeasureOptions {
  measure::Budget budget;  // Its time is for each back end.
  measure::Clock clock = measure::steady_now;
  measure::ReferenceLoop reference_loop;
  StatusListener status = [](std::string_view) {};
};

// Completes each runner's profile, but for the description of its case and back end.
void measure_case(const Runners& runners, const MeasureOptions& options);

}  // namespace layerprof::collect
