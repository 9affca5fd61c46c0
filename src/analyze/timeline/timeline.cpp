#include "analyze/timeline/timeline.h"

#include <algorithm>

#include "analyze/timeline/trace_layers.h"
#include "platform/text.h"

namespace layerprof::analyze {
namespace {

// A graph's kernels all share the link of its one launch. The engine times its own steps, and links
// each to its node.
void link_launches(const profile::Profile& profile, Timeline& timeline) {
  std::vector<std::pair<int64_t, int32_t>> launches;
  for (int32_t index = 0; index < std::ssize(timeline.spans); ++index) {
    const profile::Span& span = timeline.spans[index];
    const profile::SiteKind kind = profile.sites[span.site].kind;
    if (span.link != profile::no_link &&
        (kind == profile::SiteKind::api || kind == profile::SiteKind::node) &&
        !profile.tracks[span.track].device) {
      launches.emplace_back(span.link, index);
    }
  }
  std::ranges::sort(launches);
  for (size_t index = 0; index < timeline.spans.size(); ++index) {
    const profile::Span& span = timeline.spans[index];
    if (!profile.tracks[span.track].device) continue;
    timeline.has_device_work = true;
    const auto launch = std::ranges::lower_bound(launches, std::pair(span.link, 0));
    if (launch != launches.end() && launch->first == span.link) {
      timeline.nesting.parents[index] = launch->second;
    }
  }
}

}  // namespace

Timeline::Timeline(const profile::Profile& profile) : spans(profile.spans) {
  if (!profile::is_sorted_for_nesting(profile.spans)) {
    sorted_copy_ = profile.spans;
    profile::sort_for_nesting(sorted_copy_, profile.sites);
    spans = sorted_copy_;
  }
  nesting = nest(spans, profile.tracks);
  link_launches(profile, *this);
  assign_layers(profile, *this);
}

}  // namespace layerprof::analyze
