#include "analyze/nesting.h"

#include <algorithm>
#include <tuple>

namespace layerprof::analyze {
namespace {

using profile::Nanoseconds;
using profile::Span;

// A clock that runs at 1/n of real time while n tracks are at work.
class SharedClock {
 public:
  SharedClock(std::span<const Span> spans, std::span<const int32_t> parents) {
    std::vector<std::pair<Nanoseconds, int>> changes;
    for (size_t index = 0; index < spans.size(); ++index) {
      if (parents[index] != no_span) continue;
      changes.emplace_back(spans[index].start, 1);
      changes.emplace_back(spans[index].end(), -1);
    }
    std::ranges::sort(changes);
    for (const auto& [time, change] : changes) {
      const Step before = steps_.empty() ? Step{.time = time} : steps_.back();
      steps_.push_back({time, before.reading_at(time), before.tracks + change});
    }
  }

  double read(Nanoseconds time) const {
    return std::prev(std::ranges::upper_bound(steps_, time, {}, &Step::time))->reading_at(time);
  }

 private:
  struct Step {
    Nanoseconds time = 0;
    double reading = 0;
    int tracks = 0;

    double reading_at(Nanoseconds later) const {
      return tracks > 0 ? reading + static_cast<double>(later - time) / tracks : reading;
    }
  };
  std::vector<Step> steps_;
};

}  // namespace

void sort_for_nesting(std::span<Span> spans) {
  const auto key = [](const Span& span) {
    return std::tuple(span.track, span.start, -span.duration);
  };
  if (!std::ranges::is_sorted(spans, {}, key)) std::ranges::stable_sort(spans, {}, key);
}

std::vector<int32_t> nest(std::span<Span> spans) {
  std::vector<int32_t> parents(spans.size(), no_span);
  for (int32_t index = 1; index < std::ssize(spans); ++index) {
    Span& span = spans[index];
    int32_t open = spans[index - 1].track == span.track ? index - 1 : no_span;
    while (open != no_span && spans[open].end() <= span.start) open = parents[open];
    parents[index] = open;
    if (open != no_span) span.duration = std::min(span.duration, spans[open].end() - span.start);
  }
  return parents;
}

std::vector<double> own_times(std::span<const Span> spans, std::span<const int32_t> parents) {
  std::vector<double> own(spans.size());
  const bool has_one_track = spans.empty() || spans.front().track == spans.back().track;
  const SharedClock clock(has_one_track ? std::span<const Span>() : spans, parents);
  for (size_t index = 0; index < spans.size(); ++index) {
    const Span& span = spans[index];
    own[index] = has_one_track ? static_cast<double>(span.duration)
                               : clock.read(span.end()) - clock.read(span.start);
    if (parents[index] != no_span) own[parents[index]] -= own[index];
  }
  for (double& time : own) time = std::max(time, 0.0);  // Thirds do not cancel exactly.
  return own;
}

}  // namespace layerprof::analyze
