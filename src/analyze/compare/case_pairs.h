// Finds which results of two sides answer to each other, and what one side lacks.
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

// What one side has for one case, back end and rank.
struct SideOfCase {
  std::vector<const Result*> measured;  // At most one from each repeat.
  std::vector<const Result*> failed;
};

struct CasePair {
  std::string name;  // What sets it apart from the other pairs. Empty if there are none.
  SideOfCase before;
  SideOfCase after;
};

// Every result of both sides is in exactly one pair. The pairs refer to the sides.
std::vector<CasePair> pair_cases(const ComparedSide& before, const ComparedSide& after);

// Something that a comparison could not take into account.
struct Gap {
  std::string text;  // It has no full stop.
  // Something was measured before, and has now failed or is missing. No gate may pass then.
  bool is_loss = false;
};

std::vector<Gap> find_gaps(const ComparedSide& before, const ComparedSide& after);

}  // namespace layerprof::analyze
