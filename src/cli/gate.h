// The verdict of `layerprof compare --fail-above`.
#pragma once

#include "app/load.h"
#include "cli/commands.h"

namespace layerprof::cli {

// Says on standard error why the gate fails, or what it could not tell.
ExitStatus apply_gate(const app::Compared& compared, double percent);

}  // namespace layerprof::cli
