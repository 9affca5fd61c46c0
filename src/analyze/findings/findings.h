// Says what is wrong: what was seen, how much time is at stake, and what to try.
#pragma once

#include <span>

#include "analyze/report.h"

namespace layerprof::analyze {

// Fills in each result's findings, the largest first. Some rules look across results.
void add_findings(std::span<Result> results);

}  // namespace layerprof::analyze
