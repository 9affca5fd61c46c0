// Recognises a generation in ONNX Runtime's own profile, by a cache that grows from run to run.
#pragma once

#include <vector>

#include "import/onnxruntime/ort_runs.h"

namespace layerprof::import {

// A group for each size of prompt, and one for the decode steps. Empty if the runs are not those of
// a generation. `profile` has the events' sites.
std::vector<RunGroup> group_by_phases(const std::vector<OrtRun>& runs, const OrtEvents& events,
                                      const OrtEventReader& reader,
                                      const profile::Profile& profile);

}  // namespace layerprof::import
