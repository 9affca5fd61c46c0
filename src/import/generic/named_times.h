// Turns a list of names and times into a tree of layers.
#pragma once

#include <string>
#include <vector>

#include "import/builders/summary_builder.h"

namespace layerprof::import {

struct NamedTime {
  const Line* line = nullptr;
  std::string name;
  std::string type;
  profile::SummaryRow figures;  // Its time is in `self`, whether or not it includes the children's.
  bool is_stray = false;        // It is a line of the log around the list, and no layer.
};

// Dotted names form the tree. A row called "Total" is no layer, but a check on the others. Unless
// `are_own_times`, a row that is at least the sum of the rows under it is taken to include them.
// Adds nothing if no row is a layer.
void add_named_times(std::vector<NamedTime> rows, bool are_own_times, SummaryBuilder& builder);

// Adds a counter and a warning for lines that have a time, but were not taken for layers.
void report_log_lines(int64_t count, const Line& first, profile::Context& context);

}  // namespace layerprof::import
