// What the readers of nvprof's printed log and of its CSV share.
#pragma once

#include <string_view>

namespace layerprof::import {

// Whether a line is the headings of the summary as nvprof prints it without --csv.
bool is_nvprof_summary_heading(std::string_view line);

}  // namespace layerprof::import
