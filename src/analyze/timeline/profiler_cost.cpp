// A profiler works when a call starts and when it ends. So a thread's time is cut at those instants
// into stretches, each stretch holds about the same cost, and that is taken out of each.
#include "analyze/timeline/profiler_cost.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "analyze/timeline/nesting.h"
#include "measure/statistics.h"

namespace layerprof::analyze {
namespace {

using profile::Nanoseconds;
using profile::Profile;
using profile::SiteId;
using profile::Span;

constexpr SiteId whole_run = -1;

// The start or the end of a call, or of a run.
struct Edge {
  SiteId site = whole_run;
  bool is_start = true;

  auto operator<=>(const Edge&) const = default;
};

// All the stretches between the same two edges. They are corrected together, by their mean: a clock
// of whole microseconds and the odd page fault make a single one say little.
struct StretchKind {
  Edge from;
  Edge to;
  double total = 0;  // In the runs that were not disturbed, as is the count.
  double count = 0;
  // What the profiler is expected to have added to each. The sure part is taken out first.
  double sure_cost = 0;
  double usual_cost = 0;
  double least_left = 0;  // No call is free.
  double cost = 0;        // What is taken out of each.

  double mean() const { return count > 0 ? total / count : 0; }
  double share_taken() const { return mean() > 0 ? cost / mean() : 0; }
  bool is_inside_call() const {
    return (from.is_start && from.site != whole_run) || (!to.is_start && to.site != whole_run);
  }
  bool is_between_calls() const {
    return !from.is_start && to.is_start && from.site != whole_run && to.site != whole_run;
  }
  double spare() const { return std::max(mean() - least_left - cost, 0.0); }
};

struct Stretch {
  Nanoseconds start = 0;
  Nanoseconds end = 0;
  uint32_t kind = 0;
  uint32_t run = 0;
};

class Stretches {
 public:
  Stretches(const Profile& profile, profile::TrackId track) {
    const Nesting nesting = nest(profile.spans, profile.tracks);
    auto span = std::ranges::lower_bound(profile.spans, track, {}, &Span::track);
    for (; run_ < profile.runs.size(); ++run_) {
      const profile::Run& run = profile.runs[run_];
      last_ = {run.start, {}};
      for (; span != profile.spans.end() && span->track == track && span->start < run.end();
           ++span) {
        if (span->start < run.start) continue;
        close_calls_until(span->start);
        pass(span->start, {span->site, true});
        open_.emplace_back(std::min(nesting.ends[span - profile.spans.begin()], run.end()),
                           span->site);
      }
      close_calls_until(run.end());
      pass(run.end(), {whole_run, false});
    }
  }

  // Starts the kinds afresh, from the runs that were not disturbed.
  void count(const std::vector<bool>& is_disturbed) {
    for (StretchKind& kind : kinds) kind = {kind.from, kind.to};
    for (const Stretch& stretch : all) {
      if (is_disturbed[stretch.run]) continue;
      kinds[stretch.kind].total += static_cast<double>(stretch.end - stretch.start);
      ++kinds[stretch.kind].count;
    }
  }

  // The time that is taken out of one stretch.
  double cost_of(const Stretch& stretch) const {
    return kinds[stretch.kind].share_taken() * static_cast<double>(stretch.end - stretch.start);
  }

  std::vector<Stretch> all;  // In order.
  std::vector<StretchKind> kinds;

 private:
  void close_calls_until(Nanoseconds time) {
    for (; !open_.empty() && open_.back().first <= time; open_.pop_back()) {
      pass(open_.back().first, {open_.back().second, false});
    }
  }

  void pass(Nanoseconds time, Edge edge) {
    const auto [start, from] = last_;
    const auto [place, is_new] = places_.try_emplace({from, edge}, kinds.size());
    if (is_new) kinds.push_back({from, edge});
    all.push_back({start, time, place->second, run_});
    last_ = {time, edge};
  }

  std::map<std::pair<Edge, Edge>, uint32_t> places_;
  std::vector<std::pair<Nanoseconds, SiteId>> open_;  // The ends of the calls that are under way.
  std::pair<Nanoseconds, Edge> last_;
  uint32_t run_ = 0;
};

// Nothing if other threads or a GPU have more than a few of the spans.
std::optional<profile::TrackId> find_only_thread(const Profile& profile) {
  constexpr double least_share = 0.9;
  std::vector<double> counts(profile.tracks.size(), 0);
  for (const Span& span : profile.spans) {
    if (profile.tracks[span.track].device) return std::nullopt;
    ++counts[span.track];
  }
  const auto busiest = std::ranges::max_element(counts);
  if (*busiest < least_share * static_cast<double>(profile.spans.size())) return std::nullopt;
  return static_cast<profile::TrackId>(busiest - counts.begin());
}

// The engine times its own steps, at next to no cost.
bool is_engine_step(const Profile& profile, Edge edge) {
  return edge.site != whole_run && profile.sites[edge.site].kernel != profile::StringId::empty;
}

// Between two nodes ONNX Runtime does almost nothing but record them, so the usual gap shows how
// fast its profiler is, on this machine and with this model in the caches.
void expect_costs_of_runtime(const Profile& profile, std::vector<StretchKind>& kinds) {
  // These are multiples of the usual gap, as measured on chains of nodes that do next to nothing.
  constexpr double cost_inside_node = 0.5;
  constexpr double shortest_node = 0.06;
  constexpr double longest_gap = 3;  // More is other work.
  std::vector<double> gaps;
  for (const StretchKind& kind : kinds) {
    if (kind.is_between_calls() && !is_engine_step(profile, kind.from)) gaps.push_back(kind.mean());
  }
  const double usual_gap = gaps.empty() ? 0 : measure::median(gaps);
  for (StretchKind& kind : kinds) {
    if (is_engine_step(profile, kind.from) || is_engine_step(profile, kind.to)) continue;
    if (kind.is_between_calls()) {
      kind.sure_cost = std::min(kind.mean(), longest_gap * usual_gap);
    } else {
      kind.usual_cost = cost_inside_node * usual_gap;
      kind.least_left = shortest_node * usual_gap;
    }
  }
}

// Takes out a share of the sure costs and a multiple of the usual ones, and returns their sum.
double set_costs(std::vector<StretchKind>& kinds, double sure_share, double multiple) {
  double total = 0;
  for (StretchKind& kind : kinds) {
    kind.cost = sure_share * kind.sure_cost;
    kind.cost += std::min(multiple * kind.usual_cost, kind.spare());
    total += kind.count * kind.cost;
  }
  return total;
}

// Takes up to `wanted` more, in proportion to what is left, either inside the calls or outside
// them.
double take_in_proportion(std::vector<StretchKind>& kinds, bool inside_calls, double wanted) {
  const double largest_share = inside_calls ? 0.5 : 0.9;
  const auto is_chosen = [inside_calls](const StretchKind& kind) {
    return kind.sure_cost + kind.usual_cost > 0 && kind.is_inside_call() == inside_calls;
  };
  double spare = 0;
  for (const StretchKind& kind : kinds) {
    if (is_chosen(kind)) spare += kind.count * kind.spare();
  }
  const double share = spare > 0 ? std::min(wanted / spare, largest_share) : 0;
  for (StretchKind& kind : kinds) {
    if (is_chosen(kind)) kind.cost += share * kind.spare();
  }
  return share * spare;
}

// Shares `wanted` out among the stretches, and returns how much they took. That is limited, so that
// noise in a long run is never taken for the cost of a few calls.
double share_out(std::vector<StretchKind>& kinds, double wanted) {
  constexpr double largest_multiple = 4;
  constexpr double largest_rest = 0.2;  // As a share of the costs that each call has.
  constexpr int halvings = 30;
  if (wanted <= 0) return set_costs(kinds, 0, 0);
  const double sure = set_costs(kinds, 1, 0);
  if (wanted <= sure) return set_costs(kinds, wanted / sure, 0);
  const double most = set_costs(kinds, 1, largest_multiple);
  if (wanted >= most) {
    // Now and then the profiler moves all its records, between two calls. The records also push the
    // model's data out of the caches, which slows the long calls.
    const double rest = std::min(wanted - most, largest_rest * most);
    const double outside = take_in_proportion(kinds, false, rest);
    return most + outside + take_in_proportion(kinds, true, rest - outside);
  }
  double low = 0;
  double high = largest_multiple;
  for (int step = 0; step < halvings; ++step) {
    const double middle = (low + high) / 2;
    (set_costs(kinds, 1, middle) < wanted ? low : high) = middle;
  }
  return set_costs(kinds, 1, low);
}

// How much longer a profiled run is than a plain one.
struct Difference {
  double mean = 0;
  double error = 0;  // Its standard error.
  double plain = 0;
};

Difference compare_runs(const Profile& profile, const std::vector<bool>& is_disturbed) {
  constexpr double error_of_single_run = 0.05;
  const std::vector<double> plain_times(profile.plain_run_times.begin(),
                                        profile.plain_run_times.end());
  const measure::Summary plain = measure::summarize(plain_times);
  measure::Moments kept;
  for (size_t index = 0; index < profile.runs.size(); ++index) {
    if (!is_disturbed[index]) kept.add(static_cast<double>(profile.runs[index].duration));
  }
  const measure::Summary profiled{
      .mean = kept.mean(),
      .stddev = kept.stddev(),
      .kept = static_cast<size_t>(std::ranges::count(is_disturbed, false))};
  const auto error_of = [&](const measure::Summary& times) {
    return times.mean * times.relative_error().value_or(error_of_single_run);
  };
  // Runs that did not take turns also differ by as much as the machine's speed drifted meanwhile.
  double drift = 0;
  if (const std::optional<int64_t> before = profile.context.timing.plain_runs_before) {
    const std::span all(plain_times);
    drift = *before > 0 && *before < std::ssize(all)
                ? measure::summarize(all.first(*before)).mean -
                      measure::summarize(all.subspan(*before)).mean
                : error_of_single_run * plain.mean;
  }
  return {profiled.mean - plain.mean, std::hypot(error_of(plain), error_of(profiled), drift / 2),
          plain.mean};
}

// Two estimates of a run's cost, each weighed by its precision. The measured difference decides
// where calls are short, and the expected cost where the difference is lost in a long run's noise.
double combine(double expected, const Difference& measured) {
  const double expected_variance = expected * expected;
  const double variance = expected_variance + measured.error * measured.error;
  return variance > 0 ? expected + (measured.mean - expected) * expected_variance / variance : 0;
}

// Python runs between PyTorch's operators, so no gap shows the cost. Only the difference does.
double expect_costs_of_pytorch(const Difference& measured, std::vector<StretchKind>& kinds) {
  constexpr double usual_cost = 2500;
  constexpr double least_overhead = 0.05;
  constexpr double least_share_left = 0.02;
  for (StretchKind& kind : kinds) {
    kind.usual_cost = usual_cost;
    kind.least_left = least_share_left * kind.mean();
  }
  const bool matters =
      measured.mean > std::max(least_overhead * measured.plain, 2 * measured.error);
  return matters ? measured.mean : 0;
}

// Sets the cost of each kind of stretch, and returns their sum in a run that was not disturbed.
double find_costs(const Profile& profile, const std::vector<bool>& is_disturbed,
                  Stretches& stretches) {
  stretches.count(is_disturbed);
  const auto kept_runs = static_cast<double>(std::ranges::count(is_disturbed, false));
  const Difference measured = compare_runs(profile, is_disturbed);
  double cost = 0;
  if (profile.context.source.records == profile::Recording::onnx_nodes) {
    expect_costs_of_runtime(profile, stretches.kinds);
    cost = combine(set_costs(stretches.kinds, 1, 1) / kept_runs, measured);
  } else {
    cost = expect_costs_of_pytorch(measured, stretches.kinds);
  }
  return share_out(stretches.kinds, cost * kept_runs) / kept_runs;
}

// The runs that a report would drop, once the costs that are set have been taken out.
std::vector<bool> find_disturbed_runs(const Profile& profile, const Stretches& stretches) {
  std::vector<double> durations;
  durations.reserve(profile.runs.size());
  for (const profile::Run& run : profile.runs) {
    durations.push_back(static_cast<double>(run.duration));
  }
  for (const Stretch& stretch : stretches.all) durations[stretch.run] -= stretches.cost_of(stretch);
  return measure::find_disturbed(durations);
}

// Moves every time of the profile back by the cost of the stretches before it.
void close_up(const Stretches& stretches, Profile& profile) {
  std::vector<double> removed_before = {0};
  for (const Stretch& stretch : stretches.all) {
    removed_before.push_back(removed_before.back() + stretches.cost_of(stretch));
  }
  const auto moved = [&](Nanoseconds time) -> Nanoseconds {
    const auto next = std::ranges::upper_bound(stretches.all, time, {}, &Stretch::start);
    if (next == stretches.all.begin()) return time;
    const Stretch& stretch = *std::prev(next);
    const auto passed = static_cast<double>(std::min(time, stretch.end) - stretch.start);
    const double before = removed_before[&stretch - stretches.all.data()];
    return time - std::llround(before + stretches.kinds[stretch.kind].share_taken() * passed);
  };
  const auto move_interval = [&moved](auto& interval) {
    const Nanoseconds end = moved(interval.end());
    interval.start = moved(interval.start);
    interval.duration = std::max<Nanoseconds>(end - interval.start, 0);
  };
  std::ranges::for_each(profile.spans, move_interval);
  std::ranges::for_each(profile.runs, move_interval);
  profile.for_each_memory_time([&moved](Nanoseconds& time) { time = moved(time); });
}

}  // namespace

void take_out_profiler_cost(Profile& profile) {
  if (profile.plain_run_times.empty() || profile.runs.empty() || profile.spans.empty() ||
      profile.context.has_warning(profile::WarningKind::host_times_only) ||
      profile.context.count_lost(profile::runs_over_event_cap_counter) > 0) {
    return;
  }
  const std::optional<profile::TrackId> thread = find_only_thread(profile);
  if (!thread) return;
  profile::sort_for_nesting(profile.spans, profile.sites);
  Stretches stretches(profile, *thread);

  // The profiler's own noise can hide a disturbed run, which stands out once the cost is gone. The
  // cost must be that of the runs that the report keeps, or too much is taken out of them.
  constexpr int most_tries = 4;
  std::vector<bool> is_disturbed;
  double cost = 0;
  for (int tries = 0; tries < most_tries; ++tries) {
    std::vector<bool> found = find_disturbed_runs(profile, stretches);
    if (found == is_disturbed) break;
    is_disturbed = std::move(found);
    cost = find_costs(profile, is_disturbed, stretches);
  }
  close_up(stretches, profile);
  profile.context.timing.profiler_time = std::llround(cost);
}

}  // namespace layerprof::analyze
