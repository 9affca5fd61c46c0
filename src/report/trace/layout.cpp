#include "report/trace/layout.h"

#include <algorithm>
#include <map>
#include <utility>

namespace layerprof::report {
namespace {

using analyze::no_span;
using analyze::Timeline;
using profile::LayerId;
using profile::Nanoseconds;

// A layer's slice ends at a pause that is longer than this multiple of the work before and after
// it. Such a pause is probably the wait for the next step, or work that a filter removed.
constexpr Nanoseconds longest_pause = 2;

std::vector<int32_t> assign_lanes(const profile::Profile& profile, const Timeline& timeline) {
  std::vector<int32_t> lanes(timeline.spans.size(), 0);
  std::vector<Nanoseconds> busy_until;
  for (size_t index = 0; index < lanes.size(); ++index) {
    const profile::Span& span = timeline.spans[index];
    if (!profile.tracks[span.track].device) continue;
    if (index > 0 && timeline.spans[index - 1].track != span.track) busy_until.clear();
    const auto free_lane =
        std::ranges::find_if(busy_until, [&](Nanoseconds end) { return end <= span.start; });
    lanes[index] = static_cast<int32_t>(free_lane - busy_until.begin());
    if (free_lane == busy_until.end()) busy_until.emplace_back();
    busy_until[lanes[index]] = span.end();
  }
  return lanes;
}

// The layers on the way to `inner` that are not on the way to `outer`, the outermost first. The
// root is never one of them.
std::vector<LayerId> layers_between(const Timeline& timeline, LayerId outer, LayerId inner) {
  std::vector<LayerId> layers;
  while (inner > profile::root_layer && inner != outer) {
    if (inner > outer) {
      layers.push_back(inner);
      inner = timeline.layers[inner].parent;
    } else {
      outer = timeline.layers[outer].parent;
    }
  }
  std::ranges::reverse(layers);
  return layers;
}

// The slices that enclose the latest of some sibling spans. The next sibling may extend them.
struct OpenSlices {
  std::vector<size_t> slices;
  ptrdiff_t run = 0;
};

}  // namespace

TraceLayout lay_out_trace(const profile::Profile& profile, const Timeline& timeline) {
  TraceLayout layout{.lanes = assign_lanes(profile, timeline)};
  std::map<std::pair<int32_t, int32_t>, OpenSlices> rows;  // By enclosing span and lane.
  for (int32_t index = 0; index < std::ssize(timeline.spans); ++index) {
    const profile::Span& span = timeline.spans[index];
    if (index > 0 && timeline.spans[index - 1].track != span.track) rows.clear();

    // A kernel is not drawn inside its launch, but is of the launch's pass and run.
    const bool is_on_device = profile.tracks[span.track].device.has_value();
    const int32_t parent = timeline.nesting.parents[index];
    const int32_t enclosing = is_on_device ? no_span : parent;
    const int32_t cause = is_on_device && parent != no_span ? parent : index;

    const analyze::Owner& owner = timeline.owners[index];
    const std::vector<LayerId> layers = layers_between(
        timeline, enclosing == no_span ? profile::no_layer : timeline.owners[enclosing].layer,
        owner.is_call ? timeline.layers[owner.layer].parent : owner.layer);
    if (layers.empty()) {
      rows.erase({enclosing, layout.lanes[index]});
      continue;
    }

    const bool is_backward = timeline.owners[cause].is_backward;
    const ptrdiff_t run = std::ranges::upper_bound(profile.runs, timeline.spans[cause].start, {},
                                                   &profile::Run::start) -
                          profile.runs.begin();
    OpenSlices& open = rows[{enclosing, layout.lanes[index]}];
    if (std::exchange(open.run, run) != run) open.slices.clear();
    const auto goes_on = [&](size_t id, LayerId layer) {
      const LayerSlice& slice = layout.slices[id];
      const Nanoseconds length = slice.end - timeline.spans[slice.first_span].start + span.duration;
      const bool is_near = (span.start - slice.end) / longest_pause <= length;
      return slice.layer == layer && slice.is_backward == is_backward && is_near;
    };
    open.slices.erase(std::ranges::mismatch(open.slices, layers, goes_on).in1, open.slices.end());
    while (open.slices.size() < layers.size()) {
      layout.slices.push_back({layers[open.slices.size()], is_backward, index});
      open.slices.push_back(layout.slices.size() - 1);
    }
    for (const size_t slice : open.slices) layout.slices[slice].end = timeline.nesting.ends[index];
  }
  return layout;
}

}  // namespace layerprof::report
