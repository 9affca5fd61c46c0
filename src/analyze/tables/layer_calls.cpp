#include "analyze/tables/layer_calls.h"

#include <unordered_map>

#include "analyze/timeline/span_costs.h"

namespace layerprof::analyze {
namespace {

// By the span of the operator that launched them.
std::unordered_map<int32_t, std::vector<KernelCall>> list_kernels(const profile::Profile& profile,
                                                                  const Timeline& timeline,
                                                                  const SpanCosts& costs) {
  std::unordered_map<int32_t, std::vector<KernelCall>> kernels;
  for (int32_t index = 0; index < std::ssize(timeline.spans); ++index) {
    const profile::Span& span = timeline.spans[index];
    const profile::Site& site = profile.sites[span.site];
    if (!profile::is_device_work(site.kind)) continue;
    kernels[costs.launcher(index)].push_back(
        {profile.strings[site.name], profile.tracks[span.track].device, span.duration});
  }
  return kernels;
}

}  // namespace

std::vector<LayerCall> list_layer_calls(const profile::Profile& profile,
                                        const std::function<bool(const std::string&)>& selects) {
  if (profile.spans.empty()) return {};
  const Timeline timeline(profile);
  const Tally tally = tally_runs(profile, timeline);
  const SpanCosts costs(profile, timeline, tally);
  auto kernels = list_kernels(profile, timeline, costs);
  std::vector<bool> is_selected;
  is_selected.reserve(timeline.layers.size());
  for (const TimelineLayer& layer : timeline.layers) is_selected.push_back(selects(layer.path));

  std::vector<LayerCall> calls;
  std::vector<std::optional<size_t>> call_of(timeline.spans.size());
  for (int32_t index = 0; index < std::ssize(timeline.spans); ++index) {
    const profile::Span& span = timeline.spans[index];
    const profile::Site& site = profile.sites[span.site];
    const Owner& owner = timeline.owners[index];
    if (profile::is_device_work(site.kind)) continue;
    if (owner.is_call && is_selected[owner.layer]) {
      call_of[index] = calls.size();
      calls.push_back({.path = timeline.layers[owner.layer].path});
      continue;
    }
    const int32_t parent = timeline.nesting.parents[index];
    const std::optional<size_t> call = call_of[index] =
        parent == no_span ? std::nullopt : call_of[parent];
    if (!call || !is_operator(site.kind)) continue;
    const NetMemory memory = costs.memory(index).total;
    calls[*call].operators.push_back({.site = &site,
                                      .thread = profile.tracks[span.track].thread,
                                      .start = span.start - tally.runs.front().window.start,
                                      .duration = costs.total(index),
                                      .host_bytes = static_cast<int64_t>(memory.host),
                                      .device_bytes = static_cast<int64_t>(memory.device),
                                      .kernels = std::move(kernels[index])});
  }
  return calls;
}

}  // namespace layerprof::analyze
