#include "collect/onnx/recording/device_trace.h"

#include <algorithm>
#include <map>
#include <unordered_map>

namespace layerprof::collect {
namespace {

using profile::Nanoseconds;
using profile::Profile;
using profile::Span;

// The runtime rounds both a start and a duration down to microseconds, so an event may really have
// ended this much later than it says.
constexpr Nanoseconds rounding = 2000;

// The offset from CUPTI's clock to the profile's at `time`, or nothing if that is outside any run.
std::optional<Nanoseconds> find_shift(const DeviceTrace& trace, const Profile& nodes,
                                      Nanoseconds time) {
  const auto next = std::ranges::upper_bound(trace.run_starts, time);
  if (next == trace.run_starts.begin()) return std::nullopt;
  const profile::Run& run = nodes.runs[next - trace.run_starts.begin() - 1];
  const Nanoseconds shift = run.start - *std::prev(next);
  return time + shift <= run.end() ? std::optional(shift) : std::nullopt;
}

// The trace's spans that belong to a run, on the profile's clock. Work on the GPU belongs to the
// run that launched it, whatever its own start time.
std::vector<Span> select_spans(const DeviceTrace& trace, const Profile& nodes) {
  const Profile& gpu = *trace.profile;
  std::unordered_map<int64_t, Nanoseconds> launch_times;
  for (const Span& span : gpu.spans) {
    if (span.link != profile::no_link && !gpu.tracks[span.track].device) {
      launch_times.emplace(span.link, span.start);
    }
  }
  std::vector<Span> selected;
  for (Span span : gpu.spans) {
    const auto launch = launch_times.find(span.link);
    const std::optional<Nanoseconds> shift =
        find_shift(trace, nodes, launch == launch_times.end() ? span.start : launch->second);
    if (!shift || gpu.sites[span.site].kind == profile::SiteKind::layer) continue;
    span.start += *shift;
    selected.push_back(span);
  }
  return selected;
}

// Gives spans of the trace the sites and tracks that they have in the runtime's profile.
class Translator {
 public:
  Translator(const Profile& gpu, Profile& nodes) : gpu_(gpu), nodes_(nodes) {}

  void translate(Span& span) {
    const auto [site, is_new_site] = sites_.try_emplace(span.site);
    if (is_new_site) site->second = nodes_.add_site_of(gpu_, span.site);
    const auto [track, is_new_track] = tracks_.try_emplace(span.track);
    if (is_new_track) track->second = find_track(gpu_.tracks[span.track]);
    span.site = site->second;
    span.track = track->second;
  }

 private:
  profile::TrackId find_track(const profile::Track& track) {
    auto found = std::ranges::find_if(nodes_.tracks, [&track](const profile::Track& known) {
      return known.thread == track.thread && known.device == track.device;
    });
    if (found == nodes_.tracks.end()) found = nodes_.tracks.insert(found, track);
    return static_cast<profile::TrackId>(found - nodes_.tracks.begin());
  }

  const Profile& gpu_;
  Profile& nodes_;
  std::map<profile::SiteId, profile::SiteId> sites_;
  std::map<profile::TrackId, profile::TrackId> tracks_;
};

// Rounding can make a node seem to end before one of its CUDA calls starts. Such a call is moved
// back to end with the node, so that it counts as inside it. `nodes` must be sorted for nesting.
void move_into_node(std::vector<Span>& nodes, Span& call) {
  const auto next =
      std::ranges::upper_bound(nodes, std::pair(call.track, call.start), {},
                               [](const Span& node) { return std::pair(node.track, node.start); });
  if (next == nodes.begin()) return;
  Span& node = *std::prev(next);
  if (node.track != call.track || call.end() > node.end() + rounding) return;
  node.duration = std::max<Nanoseconds>(node.duration, 2);  // An empty span has no children.
  // A call that is longer than its node is cut short later, when spans are nested.
  call.start = std::max(std::min(call.start, node.end() - call.duration), node.start + 1);
}

}  // namespace

bool join_device_trace(const DeviceTrace& trace, Profile& nodes) {
  const Profile& gpu = *trace.profile;
  std::ranges::copy(gpu.context.warnings, std::back_inserter(nodes.context.warnings));
  for (const auto& [counter, count] : gpu.context.lost) nodes.context.lost[counter] += count;

  std::vector<Span> spans = select_spans(trace, nodes);
  const auto is_work = [&gpu](const Span& span) {
    return gpu.tracks[span.track].device.has_value();
  };
  if (std::ranges::none_of(spans, is_work)) return false;

  profile::sort_for_nesting(nodes.spans, nodes.sites);
  Translator translator(gpu, nodes);
  for (Span& span : spans) {
    translator.translate(span);
    move_into_node(nodes.spans, span);
  }
  nodes.spans.insert(nodes.spans.end(), spans.begin(), spans.end());
  profile::sort_for_nesting(nodes.spans, nodes.sites);
  return true;
}

}  // namespace layerprof::collect
