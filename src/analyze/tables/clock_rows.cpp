#include "analyze/tables/clock_rows.h"

#include <algorithm>
#include <cmath>

#include "measure/statistics.h"

namespace layerprof::analyze {
namespace {

using profile::LayerId;
using profile::Nanoseconds;
using profile::SiteKind;

struct LayerSeries {
  measure::Moments calls;
  measure::Moments self_ns;
  measure::Moments total_ns;
  measure::Moments backward_ns;
};

// Rounds down, so that the rows never add up to more than the run.
Nanoseconds whole(double nanoseconds) { return static_cast<Nanoseconds>(nanoseconds); }

std::optional<Nanoseconds> spread_of(const measure::Moments& series) {
  const std::optional<double> spread = series.stddev();
  return spread ? std::optional(whole(*spread)) : std::nullopt;
}

void add_run(const profile::ClockRun& run, const profile::Profile& profile,
             std::vector<LayerSeries>& series) {
  std::vector<profile::ClockReading> sums(series.size());
  std::vector<int64_t> wrapper_calls(series.size(), 0);
  for (const profile::ClockReading& reading : run.readings) {
    if (reading.is_of_wrapper) {
      wrapper_calls[reading.layer] = std::max(wrapper_calls[reading.layer], reading.calls);
    } else {
      sums[reading.layer].calls += reading.calls;
    }
    sums[reading.layer].forward_ns += reading.forward_ns;
    sums[reading.layer].backward_ns += reading.backward_ns;
  }
  std::vector<double> totals(series.size(), 0);
  for (size_t layer = series.size(); layer-- > 0;) {
    totals[layer] += sums[layer].forward_ns;
    if (layer != profile::root_layer) totals[profile.layers[layer].parent] += totals[layer];
    series[layer].calls.add(static_cast<double>(std::max(sums[layer].calls, wrapper_calls[layer])));
    series[layer].self_ns.add(sums[layer].forward_ns);
    series[layer].total_ns.add(totals[layer]);
    series[layer].backward_ns.add(sums[layer].backward_ns);
  }
}

}  // namespace

void add_clock_rows(std::span<const profile::ClockRun> runs, profile::Profile& profile) {
  std::vector<double> durations;
  bool has_backward = false;
  for (const profile::ClockRun& run : runs) {
    durations.push_back(static_cast<double>(run.duration));
    for (const profile::ClockReading& reading : run.readings) {
      has_backward = has_backward || reading.backward_ns > 0;
    }
  }

  const std::vector<bool> is_disturbed = measure::find_disturbed(durations);
  std::vector<LayerSeries> series(profile.layers.size());
  measure::Moments run_ns;
  for (size_t run = 0; run < durations.size(); ++run) {
    if (is_disturbed[run]) {
      ++profile.context.totals.dropped_runs;
      continue;
    }
    add_run(runs[run], profile, series);
    run_ns.add(durations[run]);
  }
  profile.context.totals.run_time = whole(std::ceil(run_ns.mean()));
  profile.context.totals.run_stddev = spread_of(run_ns);

  for (LayerId layer = 0; layer < std::ssize(series); ++layer) {
    const LayerSeries& times = series[layer];
    const double calls = times.calls.mean();
    profile.summary_rows.push_back(
        {.site = profile.add_site({.kind = SiteKind::layer, .layer = layer}),
         .calls = calls > 0 ? std::optional(calls) : std::nullopt,
         .self = whole(times.self_ns.mean()),
         .total = whole(times.total_ns.mean()),
         .stddev = spread_of(times.total_ns)});
    if (!has_backward) continue;
    profile.summary_rows.push_back(
        {.site = profile.add_site({.kind = SiteKind::backward_op, .layer = layer}),
         .self = whole(times.backward_ns.mean())});
  }
}

}  // namespace layerprof::analyze
