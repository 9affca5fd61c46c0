// `layerprof cuda`: traces a program or reads a profile, and reports as nvprof would.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "app/cuda_log.h"
#include "collect/cupti/trace_program.h"
#include "report/nvprof/nvprof.h"
#include "report/options.h"

namespace layerprof::app {

// One of layerprof's own reports, in place of nvprof's tables.
struct OwnLayout {
  std::string format = "text";
};

struct CudaRequest {
  cupti::TraceRequest trace;
  std::string import_path;  // If set, there is no program.
  bool demangle = true;

  report::nvprof::Layout layout;
  std::optional<OwnLayout> own_layout;
  report::Options options;  // For the own layout, and for the files.
  bool prints_report = true;
  bool is_quiet = false;
  LogTarget log;

  std::vector<FilePattern> outputs;
  bool overwrites = false;
};

struct CudaOutcome {
  cupti::Ending ending;               // The program's.
  std::vector<std::string> notes;     // Warnings, kept apart from a report in our own layout.
  std::vector<std::string> failures;  // What could not be written.
};

// `notes` are warnings about the request itself. Throws before the program runs, if at all.
CudaOutcome run_cuda(const CudaRequest& request, std::vector<std::string> notes);

}  // namespace layerprof::app
