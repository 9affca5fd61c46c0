#include "platform/control_group.h"

#include <algorithm>
#include <string>

#include "platform/files.h"
#include "platform/text.h"

namespace layerprof {

std::vector<std::filesystem::path> control_group_folders(std::string_view controller) {
  std::vector<std::filesystem::path> folders;
  const std::string listing = try_read_file("/proc/self/cgroup").value_or("");
  for (const std::string_view line : split(listing, '\n')) {
    const std::vector<std::string_view> fields = split(line, ':');  // id:controllers:path
    if (fields.size() != 3) continue;
    const bool is_version_2 = fields[1].empty();
    if (!is_version_2 && std::ranges::count(split(fields[1], ','), controller) == 0) continue;

    std::filesystem::path folder = "/sys/fs/cgroup";
    if (!is_version_2) folder /= controller;
    folders.push_back(folder);
    for (const auto& step : std::filesystem::path(fields[2]).relative_path()) {
      folder /= step;
      folders.push_back(folder);
    }
  }
  return folders;
}

}  // namespace layerprof
