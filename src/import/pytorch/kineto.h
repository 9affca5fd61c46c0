// The traces that torch.profiler exports.
#pragma once

#include "import/builders/trace_builder.h"
#include "import/json/json_events.h"

namespace layerprof::import {

// Several traces of one process may go into one builder.
void add_kineto_events(JsonEventReader& events, TraceBuilder& builder);

}  // namespace layerprof::import
