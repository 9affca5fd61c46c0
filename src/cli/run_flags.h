// The flags of `run` and `tune`, which say what to measure and how.
#pragma once

#include <functional>

#include "cli/arguments.h"

namespace layerprof::cli {

// Each adds a command's flags. After `command` is parsed, the function that it returns gives the
// job, or throws UsageError.
std::function<RunCommand()> add_run_flags(CLI::App& command);
std::function<TuneCommand()> add_tune_flags(CLI::App& command);

}  // namespace layerprof::cli
