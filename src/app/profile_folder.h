// Which files a folder of profiles stands for.
#pragma once

#include <string>
#include <vector>

namespace layerprof::app {

// A folder's files in order of name, except for hidden ones and our own reports. Any other path
// stands for itself.
std::vector<std::string> list_possible_profiles(const std::string& path);

// The same, but only the .lprof files if there are any. Throws Error if a folder has no profiles.
std::vector<std::string> list_repeats(const std::string& path);

}  // namespace layerprof::app
