// Adds up a timeline run by run, for each site and layer.
#pragma once

#include <map>
#include <vector>

#include "analyze/timeline/timeline.h"
#include "measure/statistics.h"
#include "profile/profile.h"

namespace layerprof::analyze {

// Statistics over the runs that were kept. These are plain durations, as other tools give them.
// Only a layer's time is divided among threads that overlap.
struct Times {
  measure::Moments calls;
  measure::Moments self_ms;
  measure::Moments total_ms;
  measure::Moments device_ms;  // Of the GPU work that a node launched, and no node inside it.
};

struct LayerTimes {
  measure::Moments calls;
  measure::Moments self_ms;
  measure::Moments total_ms;
  measure::Moments backward_ms;  // Without its children's, as is the next.
  measure::Moments device_ms;
  std::map<profile::StringId, double> kernel_ms;  // Over all runs.
};

struct KeptRun {
  profile::Run window;
  std::vector<int32_t> spans;  // In the timeline's order.
};

struct Tally {
  std::vector<KeptRun> runs;
  int64_t dropped_runs = 0;
  bool has_device_work = false;
  std::vector<bool> is_counted;  // For each span: whether it lies in a run that was kept.
  measure::Moments run_ms;
  measure::Moments unattributed_ms;
  std::vector<Times> sites;
  std::vector<LayerTimes> layers;
};

inline bool is_operator(profile::SiteKind kind) {
  using profile::SiteKind;
  return kind == SiteKind::node || kind == SiteKind::op || kind == SiteKind::backward_op;
}

inline bool is_node(profile::SiteKind kind) { return kind == profile::SiteKind::node; }

// The innermost call of a wanted kind around the launch of a span on a GPU, or no_span.
int32_t find_launcher(const profile::Profile& profile, const Timeline& timeline, int32_t span,
                      bool (*is_wanted)(profile::SiteKind));

// Disturbed runs are dropped whole, so that the means still add up. A profile that marks no runs is
// one run, from its first start to its last end.
Tally tally_runs(const profile::Profile& profile, const Timeline& timeline);

}  // namespace layerprof::analyze
