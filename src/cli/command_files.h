// The files that each command reads and writes.
#pragma once

#include <vector>

#include "cli/arguments.h"
#include "platform/overwrites.h"

namespace layerprof::cli {

// Each throws now what would go wrong when the outputs are written: an ending that names no format,
// a place that cannot be written, or a file that is also an input or another output. It returns the
// outputs.
std::vector<NamedFile> check_files(const RunCommand& command);
std::vector<NamedFile> check_files(const TuneCommand& command);
std::vector<NamedFile> check_files(const ShowCommand& command);
std::vector<NamedFile> check_files(const CompareCommand& command);
std::vector<NamedFile> check_files(const CheckCommand& command);

}  // namespace layerprof::cli
