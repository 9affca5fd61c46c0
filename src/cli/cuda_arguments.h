// The command line of `layerprof cuda`, which is nvprof's: flags, and then a program with its own.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "app/cuda.h"
#include "cli/arguments.h"

namespace layerprof::cli {

struct CudaCommand {
  app::CudaRequest request;
  std::vector<std::string> notes;  // Warnings about flags that do nothing.
};

// `words` are those after `cuda`. Throws UsageError.
std::variant<PrintCommand, CudaCommand> parse_cuda_arguments(const std::vector<std::string>& words);

}  // namespace layerprof::cli
