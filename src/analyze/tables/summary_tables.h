// The tables of a profile that has only totals, as another tool's printed table does.
#pragma once

#include "analyze/report.h"
#include "profile/profile.h"

namespace layerprof::analyze {

void add_summary_tables(const profile::Profile& profile, Result& result);

}  // namespace layerprof::analyze
