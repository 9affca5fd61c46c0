// This process's environment variables and host.
#pragma once

#include <optional>
#include <string>

namespace layerprof {

// An empty variable counts as unset.
std::optional<std::string> environment_variable(const char* name);

std::string host_name();

}  // namespace layerprof
