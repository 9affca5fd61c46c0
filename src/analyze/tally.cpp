#include "analyze/tally.h"

#include <algorithm>

#include "analyze/nesting.h"
#include "analyze/report.h"

namespace layerprof::analyze {
namespace {

using profile::Profile;
using profile::Span;

// In one run, in nanoseconds.
struct Sums {
  double calls = 0;
  double self = 0;
  double total = 0;

  void add_to(Times& times) const {
    times.calls.add(calls);
    times.self_ms.add(self / nanoseconds_per_ms);
    times.total_ms.add(total / nanoseconds_per_ms);
  }
};

void tally_run(const Profile& profile, const profile::Run& run, std::span<Span> spans,
               Tally& tally) {
  for (Span& span : spans) span.duration = std::min(span.duration, run.end() - span.start);
  sort_for_nesting(spans);
  const std::vector<int32_t> parents = nest(spans);
  const std::vector<double> own = own_times(spans, parents);

  std::vector<Sums> sites(profile.sites.size());
  std::map<profile::StringId, Sums> ops;
  std::vector<Sums> layers(profile.layers.size());
  double attributed = 0;
  for (size_t index = 0; index < spans.size(); ++index) {
    const profile::Site& site = profile.sites[spans[index].site];
    // A Loop in a Loop is in the outer one's total already.
    bool is_outermost_of_op = true;
    for (int32_t outer = parents[index]; outer != no_span; outer = parents[outer]) {
      is_outermost_of_op = is_outermost_of_op && profile.sites[spans[outer].site].op != site.op;
    }
    const auto duration = static_cast<double>(spans[index].duration);
    for (Sums* sums : {&sites[spans[index].site], &ops[site.op]}) {
      ++sums->calls;
      sums->self += own[index];
    }
    sites[spans[index].site].total += duration;
    if (is_outermost_of_op) ops[site.op].total += duration;
    if (site.layer == profile::no_layer) continue;
    layers[site.layer].self += own[index];
    attributed += own[index];
  }

  for (size_t index = layers.size(); index-- > 0;) {
    layers[index].total += layers[index].self;
    const profile::LayerId parent = profile.layers[index].parent;
    if (parent != profile::no_layer) layers[parent].total += layers[index].total;
    layers[index].add_to(tally.layers[index]);
  }
  for (size_t index = 0; index < sites.size(); ++index) sites[index].add_to(tally.sites[index]);
  for (auto& [op, times] : tally.ops) ops[op].add_to(times);
  const auto duration = static_cast<double>(run.duration);
  tally.run_ms.add(duration / nanoseconds_per_ms);
  tally.unattributed_ms.add((duration - attributed) / nanoseconds_per_ms);
}

}  // namespace

Tally tally_runs(const Profile& profile) {
  Tally tally{.sites = std::vector<Times>(profile.sites.size()),
              .layers = std::vector<Times>(profile.layers.size())};
  for (const profile::Site& site : profile.sites) tally.ops[site.op] = {};

  std::vector<double> durations;
  durations.reserve(profile.runs.size());
  for (const profile::Run& run : profile.runs)
    durations.push_back(static_cast<double>(run.duration));
  const std::vector<bool> disturbed = measure::find_disturbed(durations);

  std::vector<Span> spans = profile.spans;
  std::ranges::stable_sort(spans, {}, &Span::start);
  auto next = spans.begin();
  for (size_t index = 0; index < profile.runs.size(); ++index) {
    const profile::Run& run = profile.runs[index];
    const auto first = std::ranges::lower_bound(next, spans.end(), run.start, {}, &Span::start);
    // A span too short to time can start at the very end of its run, unless the next starts there.
    const bool has_gap =
        index + 1 == profile.runs.size() || profile.runs[index + 1].start > run.end();
    next = std::ranges::lower_bound(first, spans.end(), run.end() + (has_gap ? 1 : 0), {},
                                    &Span::start);
    if (disturbed[index]) {
      ++tally.dropped_runs;
    } else {
      tally_run(profile, run, {first, next}, tally);
    }
  }
  return tally;
}

}  // namespace layerprof::analyze
