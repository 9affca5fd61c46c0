// From profiles to their report.
#pragma once

#include <span>

#include "analyze/report.h"
#include "profile/profile.h"

namespace layerprof::analyze {

Result analyze_profile(const profile::Profile& profile);

Report analyze_profiles(std::span<const profile::Profile> profiles);

}  // namespace layerprof::analyze
