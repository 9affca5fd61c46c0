// Finds which span contains which, and shares out the time in which several threads are at work.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "profile/profile.h"

namespace layerprof::analyze {

inline constexpr int32_t no_span = -1;

// One entry for each span.
struct Nesting {
  std::vector<int32_t> parents;  // The innermost span that contains it. Work on a GPU has none.
  // With a rounded clock a span may seem to end after the one that contains it. It is cut to fit.
  std::vector<profile::Nanoseconds> ends;
};

// `spans` must be sorted for nesting.
Nesting nest(std::span<const profile::Span> spans, std::span<const profile::Track> tracks);

// A clock that runs at 1/n of real time while n intervals are open. Threads that work at the same
// time thus share it equally, and their times add up to the time in which any of them worked.
class SharedClock {
 public:
  using Interval = std::pair<profile::Nanoseconds, profile::Nanoseconds>;

  explicit SharedClock(std::span<const Interval> intervals);

  // Both must lie within one of the intervals.
  double between(profile::Nanoseconds start, profile::Nanoseconds end) const;

 private:
  struct Step {
    profile::Nanoseconds time = 0;
    double reading = 0;
    int open = 0;

    double reading_at(profile::Nanoseconds later) const;
  };
  std::vector<Step> steps_;  // None, if no intervals overlap.
};

}  // namespace layerprof::analyze
