// A reason to trust a profile's numbers less.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

namespace layerprof::profile {

enum class WarningKind : uint8_t {
  above_roof,
  damaged_input,
  double_counted,
  events_lost,
  few_kernels,
  flops_unknown,
  gpu_unused,
  host_times_only,
  no_layers,
  noisy,
  outputs_differ,
  overhead,
  plan_unused,
  settings_differ,
  shapes_vary,
  unmapped,
  other,  // A kind that a later release added.
};

// In the same order. Reports and saved files have these names, so they never change.
inline constexpr auto warning_kind_names = std::to_array<std::string_view>(
    {"above-roof", "damaged-input", "double-counted", "events-lost", "few-kernels", "flops-unknown",
     "gpu-unused", "host-times-only", "no-layers", "noisy", "outputs-differ", "overhead",
     "plan-unused", "settings-differ", "shapes-vary", "unmapped", "other"});
static_assert(warning_kind_names.size() == static_cast<size_t>(WarningKind::other) + 1);

inline std::string_view name_of(WarningKind kind) {
  return warning_kind_names[static_cast<size_t>(kind)];
}

struct Warning {
  WarningKind kind = WarningKind::other;
  std::string text;  // What was seen, the likely cause, and what to try.
};

}  // namespace layerprof::profile
