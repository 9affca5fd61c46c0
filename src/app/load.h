// The job of `layerprof show`: read profiles from files.
#pragma once

#include <string>
#include <vector>

#include "profile/profile.h"

namespace layerprof::app {

// "-" is standard input.
std::vector<profile::Profile> load_profiles(const std::vector<std::string>& paths);

}  // namespace layerprof::app
