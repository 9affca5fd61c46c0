// What the Python package asks of the program when it profiles PyTorch.
#pragma once

#include <string>

#include "report/torchprof.h"

namespace layerprof::app {

struct TorchRequest {
  // "assemble" turns a manifest into an .lprof. From an .lprof, "table" makes torchprof's
  // table, and "calls" a JSON list of the layers' forward calls, each with its operators.
  std::string job;
  report::TorchprofOptions table;
};

// Reads standard input, and returns what is to be written.
std::string serve_torch(const TorchRequest& request);

}  // namespace layerprof::app
