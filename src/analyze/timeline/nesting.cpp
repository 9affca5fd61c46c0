#include "analyze/timeline/nesting.h"

#include <algorithm>

namespace layerprof::analyze {

using profile::Nanoseconds;

Nesting nest(std::span<const profile::Span> spans, std::span<const profile::Track> tracks) {
  Nesting nesting{std::vector<int32_t>(spans.size(), no_span),
                  std::vector<Nanoseconds>(spans.size())};
  for (int32_t index = 0; index < std::ssize(spans); ++index) {
    const profile::Span& span = spans[index];
    nesting.ends[index] = span.end();
    if (index == 0 || spans[index - 1].track != span.track || tracks[span.track].device) continue;
    // A call with a duration of 0 may start at the very end of its caller.
    const Nanoseconds reach = span.start + (span.duration == 0 ? 0 : 1);
    int32_t open = index - 1;
    while (open != no_span && (nesting.ends[open] < reach || spans[open].duration == 0)) {
      open = nesting.parents[open];
    }
    nesting.parents[index] = open;
    if (open != no_span) nesting.ends[index] = std::min(span.end(), nesting.ends[open]);
  }
  return nesting;
}

double SharedClock::Step::reading_at(Nanoseconds later) const {
  return open > 0 ? reading + static_cast<double>(later - time) / open : reading;
}

SharedClock::SharedClock(std::span<const Interval> intervals) {
  std::vector<std::pair<Nanoseconds, int>> changes;
  for (const auto& [start, end] : intervals) {
    changes.emplace_back(start, 1);
    changes.emplace_back(end, -1);
  }
  std::ranges::sort(changes);
  for (const auto& [time, change] : changes) {
    const Step before = steps_.empty() ? Step{.time = time} : steps_.back();
    steps_.push_back({time, before.reading_at(time), before.open + change});
  }
  if (std::ranges::all_of(steps_, [](const Step& step) { return step.open <= 1; })) steps_ = {};
}

double SharedClock::between(Nanoseconds start, Nanoseconds end) const {
  if (steps_.empty()) return static_cast<double>(end - start);
  const auto read = [this](Nanoseconds time) {
    return std::prev(std::ranges::upper_bound(steps_, time, {}, &Step::time))->reading_at(time);
  };
  return read(end) - read(start);
}

}  // namespace layerprof::analyze
