// Time, as integer nanoseconds from a clock that is passed in, so that tests can supply their own.
#pragma once

#include <cstdint>
#include <functional>

namespace layerprof::measure {

using Nanoseconds = int64_t;
using Clock = std::function<Nanoseconds()>;

inline constexpr Nanoseconds millisecond = 1'000'000;
inline constexpr Nanoseconds second = 1'000'000'000;

// The real, monotonic clock.
Nanoseconds steady_now();

template <typename Action>
Nanoseconds time_call(const Clock& clock, Action&& action) {
  const Nanoseconds start = clock();
  action();
  return clock() - start;
}

}  // namespace layerprof::measure
