// The page's data on repeated blocks, and on the phases of a generation.
#pragma once

#include "report/html/data_writer.h"

namespace layerprof::report {

// A result's groups, and its time cut into portions.
void add_groups(DataWriter& json, const analyze::Result& result);

// For each model that generates: its speeds, its phases, and the time of a step by context.
void add_generations(DataWriter& json, const analyze::Report& report);

}  // namespace layerprof::report
