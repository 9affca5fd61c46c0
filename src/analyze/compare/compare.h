// What changed between profiles that were measured apart, and whether it is more than noise.
#pragma once

#include <string>
#include <vector>

#include "analyze/report.h"

namespace layerprof::analyze {

struct ComparedSide {
  std::string name;
  // Each repeat is the results of one file: one, or one for each shape of a sweep.
  std::vector<std::vector<Result>> repeats;
};

// The report has the first repeat of each side as its results, and a comparison for each shape
// that both have. Throws Error if there is none.
Report compare(const ComparedSide& before, const ComparedSide& after);

// Whether some whole run is surely slower by more than `percent`.
bool is_slower_by(const Report& report, double percent);

}  // namespace layerprof::analyze
