#include "analyze/tables/call_tree.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "analyze/timeline/span_costs.h"

namespace layerprof::analyze {
namespace {

using profile::Profile;
using profile::SiteId;
using profile::SiteKind;

// Operators that are nested deeper count as their caller's own time.
constexpr int deepest_call = 24;

class Gatherer {
 public:
  explicit Gatherer(const Profile& profile)
      : profile_(profile),
        timeline_(profile),
        tally_(tally_runs(profile, timeline_)),
        costs_(profile, timeline_, tally_),
        part_of_span_(timeline_.spans.size(), no_part) {}

  std::vector<Call> gather() && {
    // A launch may be listed after its kernel, so the host goes first.
    for (const bool on_device : {false, true}) {
      for (int32_t index = 0; index < std::ssize(timeline_.spans); ++index) {
        const profile::Track& track = profile_.tracks[timeline_.spans[index].track];
        if (!tally_.is_counted[index] || track.device.has_value() != on_device) continue;
        on_device ? add_device_span(index) : add_host_span(index);
      }
    }
    for (const Part& part : parts_) add_to_its_call(part);
    return std::move(calls_);
  }

 private:
  static constexpr int no_part = -1;

  // One site's share of a call, over all runs.
  struct Part {
    int call = no_call;
    SiteId site = 0;
    int depth = 0;
    double count = 0;
    double self_ms = 0;
    std::optional<double> device_ms;
  };

  double per_run() const { return 1 / static_cast<double>(tally_.runs.size()); }

  // The call in which a span lies, or which launched it, if that is of the span's own layer.
  int enclosing_part(int32_t index) const {
    const int32_t parent = timeline_.nesting.parents[index];
    const bool is_same_layer =
        parent != no_span && timeline_.owners[parent].layer == timeline_.owners[index].layer;
    return is_same_layer ? part_of_span_[parent] : no_part;
  }

  int find_part(int32_t index, int caller, bool is_backward, int depth) {
    const SiteId id = timeline_.spans[index].site;
    const profile::LayerId layer = timeline_.owners[index].layer;
    const auto [part, is_new_part] =
        part_places_.try_emplace({caller, layer, id, is_backward}, static_cast<int>(parts_.size()));
    if (!is_new_part) return part->second;

    // Nodes of one name are still different nodes.
    const profile::Site& site = profile_.sites[id];
    const auto [call, is_new_call] = call_places_.try_emplace(
        {caller, layer, site.kind, site.name, site.kind == SiteKind::node ? id : 0, is_backward},
        static_cast<int>(calls_.size()));
    if (is_new_call) calls_.push_back({layer, caller, site.kind, is_backward});
    calls_[call->second].sites.push_back(id);
    parts_.push_back({.call = call->second, .site = id, .depth = depth});
    return part->second;
  }

  void add_host_span(int32_t index) {
    const int outer = enclosing_part(index);
    const int depth = outer == no_part ? 0 : parts_[outer].depth + 1;
    const profile::Site& site = profile_.sites[timeline_.spans[index].site];
    int& part = part_of_span_[index];
    if (site.kind == SiteKind::layer || depth > deepest_call) {
      part = outer;
    } else {
      part = find_part(index, outer == no_part ? no_call : parts_[outer].call,
                       timeline_.owners[index].is_backward, depth);
      ++parts_[part].count;
    }
    if (part == no_part) return;
    parts_[part].self_ms += in_ms(costs_.self(index));
    if (costs_.carries_work(index)) {
      calls_[parts_[part].call].work.add(profile_, site, per_run(),
                                         in_ms(costs_.working_time(index)) * per_run());
    }
  }

  void add_device_span(int32_t index) {
    const int outer = enclosing_part(index);
    int caller = outer == no_part ? no_call : parts_[outer].call;
    while (caller != no_call && calls_[caller].kind == SiteKind::api) {
      caller = calls_[caller].caller;
    }
    const int32_t launch = timeline_.nesting.parents[index];
    const bool is_backward = launch != no_span && timeline_.owners[launch].is_backward;
    const int part = find_part(index, caller, is_backward, 0);
    ++parts_[part].count;
    accumulate(parts_[part].device_ms, in_ms(timeline_.spans[index].duration));
  }

  void add_to_its_call(const Part& part) {
    Call& call = calls_[part.call];
    accumulate(call.count, part.count * per_run());
    accumulate(call.device_ms, part.device_ms, per_run());
    if (part.device_ms) return;
    accumulate(call.self_ms, part.self_ms * per_run());
    const Times& times = tally_.sites[part.site];
    if (call.kind == SiteKind::node && times.self_ms.mean() == times.total_ms.mean()) {
      call.stddev_ms = times.total_ms.stddev();
    }
  }

  const Profile& profile_;
  Timeline timeline_;
  Tally tally_;
  SpanCosts costs_;
  std::vector<int> part_of_span_;
  std::vector<Part> parts_;
  std::vector<Call> calls_;
  std::map<std::tuple<int, profile::LayerId, SiteId, bool>, int> part_places_;
  std::map<std::tuple<int, profile::LayerId, SiteKind, profile::StringId, SiteId, bool>, int>
      call_places_;
};

// A table does not say who called whom. If it lists kernels, the operators' GPU times would count
// the same time again.
std::vector<Call> list_summary_rows(const Profile& profile) {
  const bool lists_kernels =
      std::ranges::any_of(profile.summary_rows, [&](const profile::SummaryRow& row) {
        return profile::is_device_work(profile.sites[row.site].kind);
      });
  std::vector<Call> calls;
  for (const profile::SummaryRow& row : profile.summary_rows) {
    const profile::Site& site = profile.sites[row.site];
    // A row with no name is a layer's own, such as its backward time.
    if (site.kind == SiteKind::layer || site.name == profile::StringId::empty) continue;
    Call& call = calls.emplace_back(Call{.layer = site.layer,
                                         .kind = site.kind,
                                         .is_backward = site.kind == SiteKind::backward_op,
                                         .sites = {row.site},
                                         .count = row.calls});
    if (profile::is_device_work(site.kind)) {
      call.device_ms = in_ms(row.total);
      continue;
    }
    call.self_ms = in_ms(site.kind == SiteKind::api && !row.self ? row.total : row.self);
    if (!lists_kernels) call.device_ms = in_ms(row.device);
  }
  return calls;
}

}  // namespace

std::vector<Call> gather_calls(const Profile& profile) {
  std::vector<Call> calls = list_summary_rows(profile);
  if (profile.summary_rows.empty() && !profile.spans.empty()) calls = Gatherer(profile).gather();
  for (auto call = calls.rbegin(); call != calls.rend(); ++call) {
    accumulate(call->total_ms, call->self_ms);
    if (call->caller == no_call) continue;
    Call& caller = calls[call->caller];
    accumulate(caller.total_ms, call->total_ms);
    accumulate(caller.device_ms, call->device_ms);
    caller.work.add(call->work);
  }
  return calls;
}

}  // namespace layerprof::analyze
