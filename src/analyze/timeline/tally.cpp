#include "analyze/timeline/tally.h"

#include <algorithm>

#include "analyze/report.h"

namespace layerprof::analyze {
namespace {

using profile::Nanoseconds;
using profile::no_layer;
using profile::Profile;
using profile::Run;
using profile::Span;

// In one run, in nanoseconds.
struct Sums {
  double calls = 0;
  double self = 0;
  double total = 0;
  double backward = 0;
  double device = 0;

  void add_to(Times& times) const {
    times.calls.add(calls);
    times.self_ms.add(in_ms(self));
    times.total_ms.add(in_ms(total));
    times.device_ms.add(in_ms(device));
  }
};

class RunTally {
 public:
  RunTally(const Profile& profile, const Timeline& timeline, const Run& run)
      : profile_(profile),
        timeline_(timeline),
        run_(run),
        sites_(profile.sites.size()),
        layers_(timeline.layers.size()) {}

  // `members` are the run's spans, in the timeline's order.
  void add_to(Tally& tally, std::span<const int32_t> members) && {
    std::vector<SharedClock::Interval> at_work;
    for (const int32_t index : members) {
      if (is_on_device(index) || layer_of(index) == no_layer ||
          layer_of(host_parent(index)) != no_layer)
        continue;
      at_work.emplace_back(timeline_.spans[index].start, end_of(index));
    }
    const SharedClock clock(at_work);
    for (const int32_t index : members) {
      tally.is_counted[index] = true;
      is_on_device(index) ? add_device_span(index, tally) : add_host_span(index, clock);
    }
    finish(tally);
  }

 private:
  bool is_on_device(int32_t index) const {
    return profile_.tracks[timeline_.spans[index].track].device.has_value();
  }
  profile::LayerId layer_of(int32_t index) const {
    return index == no_span ? no_layer : timeline_.owners[index].layer;
  }
  Nanoseconds end_of(int32_t index) const {
    return std::min(timeline_.nesting.ends[index], run_.end());
  }

  // A span that began before the run is no part of it.
  int32_t host_parent(int32_t index) const {
    const int32_t parent = timeline_.nesting.parents[index];
    return parent != no_span && timeline_.spans[parent].start >= run_.start ? parent : no_span;
  }

  void add_own_time(int32_t index, double plain, double shared) {
    const profile::SiteId site = timeline_.spans[index].site;
    sites_[site].self += plain;
    const Owner& owner = timeline_.owners[index];
    if (owner.layer != no_layer)
      (owner.is_backward ? layers_[owner.layer].backward : layers_[owner.layer].self) += shared;
  }

  void add_host_span(int32_t index, const SharedClock& clock) {
    const Span& span = timeline_.spans[index];
    const auto duration = static_cast<double>(end_of(index) - span.start);
    const double shared =
        layer_of(index) == no_layer ? 0 : clock.between(span.start, end_of(index));
    add_own_time(index, duration, shared);
    if (const int32_t parent = host_parent(index); parent != no_span)
      add_own_time(parent, -duration, -shared);
    if (timeline_.owners[index].is_call) ++layers_[layer_of(index)].calls;
    ++sites_[span.site].calls;
    sites_[span.site].total += duration;
  }

  void add_device_span(int32_t index, Tally& tally) {
    const Span& span = timeline_.spans[index];
    const auto duration = static_cast<double>(span.duration);
    if (const profile::LayerId layer = layer_of(index); layer != no_layer) {
      layers_[layer].device += duration;
      tally.layers[layer].kernel_ms[profile_.sites[span.site].name] += in_ms(duration);
    }
    if (const int32_t node = find_launcher(profile_, timeline_, index, is_node); node != no_span) {
      sites_[timeline_.spans[node].site].device += duration;
    }
  }

  void finish(Tally& tally) {
    double attributed = 0;
    for (size_t index = layers_.size(); index-- > 0;) {
      Sums& sums = layers_[index];
      sums.self = std::max(sums.self, 0.0);  // Thirds of a nanosecond do not cancel exactly.
      sums.backward = std::max(sums.backward, 0.0);
      sums.total += sums.self;
      attributed += sums.self + sums.backward;
      if (const auto parent = timeline_.layers[index].parent; parent != no_layer)
        layers_[parent].total += sums.total;
      LayerTimes& times = tally.layers[index];
      times.calls.add(sums.calls);
      times.self_ms.add(in_ms(sums.self));
      times.total_ms.add(in_ms(sums.total));
      times.backward_ms.add(in_ms(sums.backward));
      times.device_ms.add(in_ms(sums.device));
    }
    for (size_t index = 0; index < sites_.size(); ++index) sites_[index].add_to(tally.sites[index]);
    const auto duration = static_cast<double>(run_.duration);
    tally.run_ms.add(in_ms(duration));
    tally.unattributed_ms.add(in_ms(std::max(duration - attributed, 0.0)));
  }

  const Profile& profile_;
  const Timeline& timeline_;
  Run run_;
  std::vector<Sums> sites_;
  std::vector<Sums> layers_;
};

Run whole_of(std::span<const Span> spans) {
  const Nanoseconds start = std::ranges::min(spans, {}, &Span::start).start;
  return {start, std::ranges::max(spans, {}, &Span::end).end() - start};
}

// Work on a GPU belongs to the run that launched it.
std::vector<std::vector<int32_t>> group_by_run(const Profile& profile, const Timeline& timeline,
                                               std::span<const Run> runs) {
  std::vector<std::vector<int32_t>> members(runs.size());
  if (runs.size() == 1) members[0].reserve(timeline.spans.size());
  for (int32_t index = 0; index < std::ssize(timeline.spans); ++index) {
    const int32_t parent = timeline.nesting.parents[index];
    const bool was_launched =
        profile.tracks[timeline.spans[index].track].device && parent != no_span;
    const Nanoseconds start = timeline.spans[was_launched ? parent : index].start;
    const auto next = std::ranges::upper_bound(runs, start, {}, &Run::start);
    if (next != runs.begin() && start <= std::prev(next)->end())
      members[next - runs.begin() - 1].push_back(index);
  }
  return members;
}

}  // namespace

int32_t find_launcher(const Profile& profile, const Timeline& timeline, int32_t span,
                      bool (*is_wanted)(profile::SiteKind)) {
  constexpr int deepest_launch = 64;  // Ranges and calls between an operator and its launch.
  int32_t caller = timeline.nesting.parents[span];
  for (int depth = 0; caller != no_span && depth < deepest_launch; ++depth) {
    if (is_wanted(profile.sites[timeline.spans[caller].site].kind)) return caller;
    caller = timeline.nesting.parents[caller];
  }
  return no_span;
}

Tally tally_runs(const Profile& profile, const Timeline& timeline) {
  Tally tally{.has_device_work = timeline.has_device_work,
              .is_counted = std::vector<bool>(timeline.spans.size(), false),
              .sites = std::vector<Times>(profile.sites.size()),
              .layers = std::vector<LayerTimes>(timeline.layers.size())};
  const std::vector<Run> runs =
      profile.runs.empty() ? std::vector{whole_of(timeline.spans)} : profile.runs;
  std::vector<double> durations;
  durations.reserve(runs.size());
  for (const Run& run : runs) durations.push_back(static_cast<double>(run.duration));
  const std::vector<bool> disturbed = measure::find_disturbed(durations);
  std::vector<std::vector<int32_t>> members = group_by_run(profile, timeline, runs);
  for (size_t index = 0; index < runs.size(); ++index) {
    // Another tool's runs may have different inputs, so a long one is not dropped.
    if (disturbed[index] && !profile.plain_run_times.empty()) {
      ++tally.dropped_runs;
    } else {
      RunTally(profile, timeline, runs[index]).add_to(tally, members[index]);
      tally.runs.push_back({runs[index], std::move(members[index])});
    }
  }
  return tally;
}

}  // namespace layerprof::analyze
