#include "analyze/timeline/backward_pass.h"

#include <algorithm>
#include <cstdint>
#include <string_view>
#include <tuple>
#include <vector>

#include "platform/text.h"

namespace layerprof::analyze {
namespace {

using profile::SiteKind;
using profile::Span;

enum class BackwardRole : uint8_t { other, backward, starts_collective, runs_collective };

BackwardRole backward_role_of(SiteKind kind, std::string_view name) {
  if (kind == SiteKind::backward_op) return BackwardRole::backward;
  if (kind != SiteKind::op && kind != SiteKind::layer) return BackwardRole::other;
  // Autograd calls these of DDP and FSDP after its last function, before backward() returns.
  if (name.ends_with("reducer::copy_bucket_to_grad") ||
      (name.starts_with("FSDP::") && contains(name, "post_backward"))) {
    return BackwardRole::backward;
  }
  if (name.starts_with("c10d::")) return BackwardRole::starts_collective;
  return name.starts_with("gloo:") || name.starts_with("mpi:") ? BackwardRole::runs_collective
                                                               : BackwardRole::other;
}

}  // namespace

void mark_backward_pass(const profile::Profile& profile, Timeline& timeline) {
  std::vector<BackwardRole> roles;
  roles.reserve(profile.sites.size());
  for (const profile::Site& site : profile.sites) {
    roles.push_back(backward_role_of(site.kind, profile.strings[site.name]));
  }
  const std::vector<int32_t>& parents = timeline.nesting.parents;
  // Gloo and MPI run collectives on worker threads, which never run a backward function.
  std::vector<bool> is_worker(profile.tracks.size(), false);
  std::vector<bool> runs_backward(profile.tracks.size(), false);
  for (size_t index = 0; index < timeline.spans.size(); ++index) {
    const Span& span = timeline.spans[index];
    if (roles[span.site] == BackwardRole::runs_collective && parents[index] == no_span) {
      is_worker[span.track] = true;
    }
    if (roles[span.site] == BackwardRole::backward) runs_backward[span.track] = true;
    if (runs_backward[span.track]) is_worker[span.track] = false;
  }

  // Each collective's process, when it was started, and whether a backward function started it.
  std::vector<std::tuple<int64_t, profile::Nanoseconds, bool>> collectives;
  for (size_t index = 0; index < timeline.spans.size(); ++index) {
    const Span& span = timeline.spans[index];
    const profile::Track& track = profile.tracks[span.track];
    if (track.device) continue;
    const bool is_backward =
        roles[span.site] == BackwardRole::backward ||
        (parents[index] != no_span && timeline.owners[parents[index]].is_backward);
    timeline.owners[index].is_backward = is_backward;
    timeline.has_backward = timeline.has_backward || is_backward;
    if (roles[span.site] == BackwardRole::starts_collective && !is_worker[span.track]) {
      collectives.emplace_back(track.process, span.start, is_backward);
    }
  }
  if (collectives.empty()) return;

  // A worker's span has no link to the call that queued it. A backward pass waits for its own
  // collectives before it ends, so the span belongs to the pass of the last one that was started.
  // So does the rest of the worker's work, such as a hook that decompresses the gradients.
  std::ranges::sort(collectives);
  for (size_t index = 0; index < timeline.spans.size(); ++index) {
    const Span& span = timeline.spans[index];
    bool& is_backward = timeline.owners[index].is_backward;
    if (!is_worker[span.track]) continue;
    if (parents[index] != no_span) {
      is_backward = timeline.owners[parents[index]].is_backward;
      continue;
    }
    const int64_t process = profile.tracks[span.track].process;
    const auto next = std::ranges::upper_bound(collectives, std::tuple(process, span.start, true));
    if (next == collectives.begin()) continue;
    const auto& [last_process, last_start, was_backward] = *std::prev(next);
    is_backward = last_process == process && was_backward;
  }
}

}  // namespace layerprof::analyze
