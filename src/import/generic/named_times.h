// Turns a list of names and times into a tree of layers.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "import/builders/summary_builder.h"

namespace layerprof::import {

struct NamedTime {
  std::string name;
  std::string type;
  profile::SummaryRow figures;  // Its time is in `self`, whether or not it includes the children's.
};

// Dotted names form the tree, and a row called "Total" is a check on the rest and no layer. A row
// that is no less than the rows under it is taken to include them, unless `are_own_times`.
void add_named_times(std::vector<NamedTime> rows, bool are_own_times, SummaryBuilder& builder);

}  // namespace layerprof::import
