// How the time of a decode step grows with the context, group by group.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "analyze/report.h"

namespace layerprof::analyze {

struct ContextPoint {
  const Result* result = nullptr;
  double context = 0;
  double ms = 0;
  std::map<std::string, double> portion_ms;  // By the name of a portion: see groups.h.
};

// Several results give a point each. A single one is cut into a few stretches of its steps, if it
// has kept its recording. The shortest context comes first.
std::vector<ContextPoint> trace_context_curve(std::span<const Result* const> decodes);

}  // namespace layerprof::analyze
