// Finds the control groups that limit this process, as a container's do.
#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

namespace layerprof {

// The folders of this process's group and all its ancestors, any of which may set a limit.
// `controller` is "cpu" or "memory". Both versions of the hierarchy are listed.
std::vector<std::filesystem::path> control_group_folders(std::string_view controller);

}  // namespace layerprof
