// Says where a result's numbers deserve less trust: what was seen, the likely cause, what to try.
#pragma once

#include "analyze/report.h"

namespace layerprof::analyze {

void add_warnings(Result& result);

}  // namespace layerprof::analyze
