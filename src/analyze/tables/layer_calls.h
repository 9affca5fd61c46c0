// Each single forward call of some layers, with the operators that ran in it.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "profile/profile.h"

namespace layerprof::analyze {

struct KernelCall {
  std::string_view name;
  std::optional<int32_t> device;
  profile::Nanoseconds duration = 0;
};

struct OperatorCall {
  const profile::Site* site = nullptr;
  int64_t thread = 0;
  profile::Nanoseconds start = 0;  // From the start of the first run.
  profile::Nanoseconds duration = 0;
  // Allocated less freed, including in the operators that it calls.
  int64_t host_bytes = 0;
  int64_t device_bytes = 0;
  std::vector<KernelCall> kernels;
};

struct LayerCall {
  std::string path;
  std::vector<OperatorCall> operators;
};

// An operator is listed once, under the innermost call whose layer's path is selected. The result
// points into the profile.
std::vector<LayerCall> list_layer_calls(const profile::Profile& profile,
                                        const std::function<bool(const std::string&)>& selects);

}  // namespace layerprof::analyze
