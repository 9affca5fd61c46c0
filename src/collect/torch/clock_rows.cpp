#include "collect/torch/clock_rows.h"

#include <algorithm>
#include <cmath>

#include "collect/torch/module_layers.h"
#include "measure/statistics.h"

namespace layerprof::collect {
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

// Downwards, so that the rows never come to more than the run.
Nanoseconds whole(double nanoseconds) { return static_cast<Nanoseconds>(nanoseconds); }

std::optional<Nanoseconds> spread_of(const measure::Moments& series) {
  const std::optional<double> spread = series.stddev();
  return spread ? std::optional(whole(*spread)) : std::nullopt;
}

// A wrapper and the module in it are one layer, and one call of it may pass through both.
void add_run(const Manifest& manifest, const ClockRun& run, std::span<const LayerId> layer_of,
             const profile::Profile& profile, std::vector<LayerSeries>& series) {
  std::vector<ModuleTimes> sums(series.size());
  std::vector<int64_t> wrapper_calls(series.size(), 0);
  for (size_t module = 0; module < run.modules.size(); ++module) {
    const LayerId layer = layer_of[module];
    if (layer == profile::no_layer) continue;
    const ModuleTimes& times = run.modules[module];
    if (manifest.modules[module].is_wrapper) {
      wrapper_calls[layer] = std::max(wrapper_calls[layer], times.calls);
    } else {
      sums[layer].calls += times.calls;
    }
    sums[layer].forward_ns += times.forward_ns;
    sums[layer].backward_ns += times.backward_ns;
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

void add_clock_rows(const Manifest& manifest, profile::Profile& profile) {
  ModuleLayers layers(manifest.modules, profile);
  std::vector<LayerId> layer_of(manifest.modules.size(), profile::no_layer);
  std::vector<double> durations;
  bool has_backward = false;
  for (const ClockRun& run : manifest.clock_runs) {
    durations.push_back(static_cast<double>(run.duration));
    for (ModuleId module = 0; module < std::ssize(run.modules); ++module) {
      const ModuleTimes& times = run.modules[module];
      has_backward = has_backward || times.backward_ns > 0;
      const bool is_used = times.calls > 0 || times.forward_ns + times.backward_ns > 0;
      if (is_used && layer_of[module] == profile::no_layer) {
        layer_of[module] = layers.of_module(module);
      }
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
    add_run(manifest, manifest.clock_runs[run], layer_of, profile, series);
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

}  // namespace layerprof::collect
