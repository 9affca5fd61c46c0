#include "profile/overlaps.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <queue>

#include "platform/text.h"

namespace layerprof::profile {
namespace {

// Some tools round a start and a duration to microseconds, each on its own.
constexpr Nanoseconds rounding = 2000;

struct Interval {
  Nanoseconds start = 0;
  Nanoseconds end = 0;
  size_t index = 0;
  Claim claim = Claim::absolute;
};

bool comes_after(const Interval& first, const Interval& second) {
  return first.start != second.start ? first.start > second.start : first.end < second.end;
}

// Sweeps over one track's spans in order, with a stack of those that are open.
class Sweep {
 public:
  explicit Sweep(std::map<size_t, Interval>& shortened) : shortened_(shortened) {}

  void add(const Interval& next) {
    while (!postponed_.empty() && !comes_after(postponed_.top(), next)) open_postponed();
    open(next);
  }

  void finish_track() {
    while (!postponed_.empty()) open_postponed();
    open_.clear();
  }

 private:
  struct Open {
    Interval interval;
    Nanoseconds end = 0;  // Never after that of the one below it on the stack.
    // For each claim, the earliest end among the spans that have it, here or below.
    std::array<Nanoseconds, 4> end_by_claim = {INT64_MAX, INT64_MAX, INT64_MAX, INT64_MAX};
  };

  void open_postponed() {
    const Interval next = postponed_.top();
    postponed_.pop();
    open(next);
  }

  static bool is_outlasted_by(Nanoseconds end, const Interval& next) {
    return end < next.end - rounding;
  }

  bool must_yield(const Interval& next) const {
    if (open_.empty()) return false;
    const auto stronger =
        std::span(open_.back().end_by_claim).subspan(static_cast<size_t>(next.claim) + 1);
    return std::ranges::any_of(stronger, [&](auto end) { return is_outlasted_by(end, next); });
  }

  void open(Interval next) {
    while (!open_.empty() && open_.back().end <= next.start) open_.pop_back();
    if (must_yield(next)) {
      // It starts once all that it outlasts have ended, so it never has to yield again.
      next.start = std::ranges::partition_point(open_, [&](const Open& one) {
                     return !is_outlasted_by(one.end, next);
                   })->end;
      postponed_.push(shortened_[next.index] = next);
      return;
    }
    while (!open_.empty() && is_outlasted_by(open_.back().interval.end, next) &&
           open_.back().interval.claim != Claim::absolute) {
      Interval& earlier = open_.back().interval;
      earlier.end = next.start;
      shortened_[earlier.index] = earlier;
      open_.pop_back();
    }
    Open opened = open_.empty() ? Open{.end = next.end} : open_.back();
    opened.interval = next;
    opened.end = std::min(opened.end, next.end);
    opened.end_by_claim[static_cast<size_t>(next.claim)] = opened.end;
    open_.push_back(opened);
  }

  std::map<size_t, Interval>& shortened_;
  std::vector<Open> open_;
  std::priority_queue<Interval, std::vector<Interval>, decltype(&comes_after)> postponed_{
      comes_after};
};

}  // namespace

std::vector<Shortening> resolve_overlaps(std::span<const Span> spans,
                                         const std::function<Claim(const Span&)>& claim_of) {
  std::map<size_t, Interval> shortened;
  Sweep sweep(shortened);
  for (size_t index = 0; index < spans.size(); ++index) {
    const Span& span = spans[index];
    if (index > 0 && spans[index - 1].track != span.track) sweep.finish_track();
    sweep.add({span.start, span.end(), index, claim_of(span)});
  }
  sweep.finish_track();

  std::vector<Shortening> shortenings;
  shortenings.reserve(shortened.size());
  for (const auto& [index, interval] : shortened) {
    shortenings.push_back({index, interval.start, interval.end - interval.start});
  }
  return shortenings;
}

int64_t shorten(std::vector<Span>& spans, std::span<const Shortening> shortenings) {
  int64_t count = 0;
  for (const Shortening& shortening : shortenings) {
    Span& span = spans[shortening.index];
    if (span.duration - shortening.duration > rounding) ++count;
    span.start = shortening.start;
    span.duration = shortening.duration;
  }
  return count;
}

void report_shortened_ranges(int64_t count, Context& context) {
  if (count == 0) return;
  context.lost["shortened_ranges"] += count;
  context.warnings.push_back(
      {WarningKind::events_lost,
       fmt::format("{} overlapped another without nesting, and lost the time that they shared. No "
                   "kernel is left out. Use push/pop ranges to mark layers.",
                   counted(count, "range"))});
}

}  // namespace layerprof::profile
