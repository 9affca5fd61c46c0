// What the readers of nvprof's printed log and of its CSV share.
#pragma once

#include <string_view>
#include <vector>

#include "import/builders/summary_builder.h"
#include "import/text/pasted_text.h"

namespace layerprof::import {

// What a log says of one process. The tables of its NVTX ranges are left out, since they repeat
// the same activities.
struct NvprofProcess {
  std::vector<Line> tables;
  std::vector<Line> unified_memory;
  int64_t lost_records = 0;  // As nvprof's own warnings give them.
  bool has_no_kernels = false;
};

// Text that is no nvprof log comes back as one process.
std::vector<NvprofProcess> split_nvprof_log(Input& input);

// Whether a line is the headings of the summary as nvprof prints it without --csv.
bool is_nvprof_summary_heading(std::string_view line);

// Adds the migrations of managed memory as copies.
void add_unified_memory(const NvprofProcess& process, SummaryBuilder& builder);

// Warns of what nvprof says that it lost, and of launches that have no kernels.
void report_nvprof_losses(const NvprofProcess& process, profile::Profile& profile);

}  // namespace layerprof::import
