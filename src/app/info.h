// The job of `layerprof info`: this machine's ceilings, and the runtimes and devices found.
#pragma once

#include <optional>
#include <string>

namespace layerprof::app {

struct InfoRequest {
  std::optional<int> threads;
  bool measure_again = false;
  bool as_json = false;
};

std::string describe_machine(const InfoRequest& request);

}  // namespace layerprof::app
