#include "collect/onnx/plugin/device_steps.h"

namespace layerprof::collect {

void add_device_work(const DeviceSteps& steps, int32_t device, profile::Profile& profile) {
  if (steps.empty()) return;
  std::map<profile::SiteId, profile::SiteId> work_of_step;
  for (const auto& [step, kind] : steps) {
    work_of_step[step] = profile.add_site({.kind = kind, .name = profile.sites[step].kernel});
  }
  const auto track = static_cast<profile::TrackId>(profile.tracks.size());
  profile.tracks.push_back({.device = device});

  std::vector<profile::Span> work;
  for (profile::Span& span : profile.spans) {
    const auto site = work_of_step.find(span.site);
    if (site == work_of_step.end()) continue;
    span.link = std::ssize(work);
    work.push_back({span.start, span.duration, site->second, track, span.link});
  }
  profile.spans.insert(profile.spans.end(), work.begin(), work.end());
  profile::sort_for_nesting(profile.spans, profile.sites);
}

}  // namespace layerprof::collect
