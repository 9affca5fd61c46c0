// The findings of results that share a table, as one list with no repeats.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "analyze/report.h"

namespace layerprof::report {

// A finding that holds at several shapes of a sweep is given once, for the first of them.
std::vector<std::string> list_findings_of_sweep(std::span<const analyze::Result> results);

// A finding that names the same rows on several back ends is given once, for the first of them.
std::vector<std::string> list_findings_of_backends(std::span<const analyze::Result> results);

}  // namespace layerprof::report
