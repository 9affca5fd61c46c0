// The verdicts of --fail-above, --fail-memory-above and --max-error.
#pragma once

#include "app/load.h"
#include "cli/commands.h"

namespace layerprof::cli {

// Says on standard error why the gate fails, or what it could not tell.
ExitStatus apply_gate(const app::Compared& compared, std::optional<double> time_percent,
                      std::optional<double> memory_percent);

// The same for models or back ends that took turns: each is held against the first.
ExitStatus gate_contenders(const analyze::Report& report, double percent);

// Holds the error of each of those against `--max-error`.
ExitStatus gate_errors(const analyze::Report& report, double max_error);

}  // namespace layerprof::cli
