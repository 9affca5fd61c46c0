// Adds up a layer clock's runs into summary rows, which is the form in which they are saved.
#pragma once

#include <span>

#include "profile/clock_run.h"

namespace layerprof::analyze {

// The rows are the means of the runs that were not disturbed.
void add_clock_rows(std::span<const profile::ClockRun> runs, profile::Profile& profile);

}  // namespace layerprof::analyze
