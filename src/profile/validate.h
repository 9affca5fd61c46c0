// Checks what the analysis takes for granted of a profile.
#pragma once

#include <optional>
#include <string_view>

#include "profile/profile.h"

namespace layerprof::profile {

// Times stay within this of zero, so that sums and differences of two cannot overflow. It is the
// year 2116 in nanoseconds since the epoch.
inline constexpr Nanoseconds latest_time = (Nanoseconds{1} << 62) - 1;

// Whether something may start at `start` and last `duration`.
bool is_valid_interval(Nanoseconds start, Nanoseconds duration);

// Negative if `end` is before `start`, or either is no possible time.
Nanoseconds duration_between(Nanoseconds start, Nanoseconds end);

// What is wrong with the profile, if anything.
std::optional<std::string_view> find_fault(const Profile& profile);

}  // namespace layerprof::profile
