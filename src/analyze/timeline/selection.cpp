#include "analyze/timeline/selection.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>
#include <set>

#include "analyze/timeline/timeline.h"
#include "platform/error.h"
#include "platform/text.h"

namespace layerprof::analyze {

void select_step(profile::Profile& profile, int64_t step) {
  std::vector<std::optional<int64_t>> step_of_site;
  step_of_site.reserve(profile.sites.size());
  for (const profile::Site& site : profile.sites) {
    step_of_site.push_back(number_after(profile.strings[site.name], "ProfilerStep#"));
  }
  std::map<int64_t, profile::Span> steps;
  for (const profile::Span& span : profile.spans) {
    if (step_of_site[span.site]) steps.emplace(*step_of_site[span.site], span);
  }
  if (!steps.contains(step)) {
    throw Error(fmt::format("--step {}: {} has {}", step, profile.context.subject,
                            steps.empty() ? "no ProfilerStep ranges; record it with a schedule"
                                          : fmt::format("steps {} to {}", steps.begin()->first,
                                                        steps.rbegin()->first)));
  }

  const profile::Span window = steps[step];
  const Timeline timeline(profile);
  std::vector<profile::Span> kept;
  for (size_t index = 0; index < timeline.spans.size(); ++index) {
    const profile::Span& span = timeline.spans[index];
    const int32_t launch =
        profile.tracks[span.track].device ? timeline.nesting.parents[index] : no_span;
    const profile::Nanoseconds start =
        launch == no_span ? span.start : timeline.spans[launch].start;
    if ((start >= window.start && start < window.end()) || span == window) kept.push_back(span);
  }
  profile.spans = std::move(kept);
  profile.context.run_case.title = fmt::format("step {}", step);
}

void select_device(profile::Profile& profile, int64_t device) {
  std::set<int64_t> devices;
  for (const profile::Track& track : profile.tracks) {
    if (track.device) devices.insert(*track.device);
  }
  if (!devices.contains(device)) {
    throw Error(fmt::format("--device {}: {} has {}", device, profile.context.subject,
                            devices.empty() ? "no timeline of a GPU"
                                            : fmt::format("GPU {}", fmt::join(devices, ", "))));
  }
  std::erase_if(profile.spans, [&](const profile::Span& span) {
    return profile.tracks[span.track].device.value_or(static_cast<int32_t>(device)) != device;
  });
}

}  // namespace layerprof::analyze
