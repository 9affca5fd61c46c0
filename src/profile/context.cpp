#include "profile/context.h"

#include <algorithm>

namespace layerprof::profile {

Backend backend_named(std::string_view name) {
  Backend backend{.name = std::string(name), .uses_cuda = name.ends_with(":cuda")};
  if (name == "ort") backend.kind = Backend::Kind::ort_cpu;
  if (name.starts_with("ort:")) backend.kind = Backend::Kind::ort_provider;
  if (name.starts_with("native")) backend.kind = Backend::Kind::engine;
  return backend;
}

bool Context::has_warning(WarningKind kind) const {
  return std::ranges::find(warnings, kind, &Warning::kind) != warnings.end();
}

int64_t Context::count_lost(const std::string& counter) const {
  const auto found = lost.find(counter);
  return found == lost.end() ? 0 : found->second;
}

std::optional<int64_t> Context::peak_memory_bytes() const {
  return peak_memory.resident_bytes ? peak_memory.resident_bytes : peak_memory.tensor_bytes;
}

std::optional<double> Context::output_error() const {
  return interleaving ? interleaving->output_error : std::nullopt;
}

}  // namespace layerprof::profile
