#include "import/nvidia/gpu_trace.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "import/nvidia/gpu_names.h"
#include "platform/text.h"
#include "profile/validate.h"

namespace layerprof::import {

using profile::SiteKind;

GpuTraceBuilder::GpuTraceBuilder(std::string_view source, std::string runtime,
                                 profile::ReadLimits* limits)
    : builder_(source, std::move(runtime), limits), limits_(limits) {}

void GpuTraceBuilder::add_gpu(int64_t id, std::string_view name) {
  std::vector<profile::Gpu>& gpus = context().hardware.gpus;
  const auto place = std::ranges::lower_bound(gpus, id, {}, &profile::Gpu::id);
  if (place == gpus.end() || place->id != id) gpus.insert(place, {id, to_valid_utf8(name)});
}

// CUPTI gives 0 for a time that it could not take, such as the end of work that was still running.
bool GpuTraceBuilder::has_times(const Place& place) {
  if (place.start > 0 && profile::duration_between(place.start, place.end) >= 0) return true;
  ++context().lost[impossible_times_counter];
  return false;
}

void GpuTraceBuilder::add(profile::SiteId site, const Place& place, std::optional<int64_t> device,
                          int64_t correlation) {
  builder_.add({place.start, place.end - place.start, site, builder_.track(0, place.thread, device),
                correlation == 0 ? profile::no_link : profile::sequence_link(correlation, 0)});
}

void GpuTraceBuilder::add_call(std::string_view name, const Place& place, int64_t correlation) {
  if (has_times(place)) add(builder_.site(SiteKind::api, name), place, {}, correlation);
}

void GpuTraceBuilder::add_work(SiteKind kind, std::string_view name, const profile::Launch& launch,
                               int64_t device, const Place& place, int64_t correlation) {
  if (!has_times(place)) return;
  profile::Profile& profile = builder_.profile();
  const profile::StringId symbol = profile.strings.intern(name);
  const auto [site, is_new] = work_sites_.try_emplace({symbol, launch});
  if (is_new) {
    if (limits_ != nullptr) limits_->count(profile::ReadLimits::rows);
    const auto [plain, is_new_name] = demangled_.try_emplace(symbol);
    if (is_new_name) plain->second = profile.strings.intern(demangle(std::string(name)));
    site->second =
        profile.add_site({.kind = kind,
                          .name = plain->second,
                          .op = plain->second,
                          .launch = launch,
                          .symbol = plain->second == symbol ? profile::StringId::empty : symbol});
  }
  add(site->second, place, device, correlation);
}

void GpuTraceBuilder::add_range(std::string_view name, std::string_view domain,
                                const Place& place) {
  if (!has_times(place)) return;
  builder_.add_range(name, place.start, place.end, builder_.track(0, place.thread));
  move_last_to_domain(domain);
}

void GpuTraceBuilder::add_mark(std::string_view name, std::string_view domain, const Place& place) {
  if (!has_times(place)) return;
  add(builder_.site(SiteKind::mark, name), place);
  move_last_to_domain(domain);
}

void GpuTraceBuilder::move_last_to_domain(std::string_view domain) {
  if (domain.empty()) return;
  profile::Profile& profile = builder_.profile();
  profile::SiteId& site = profile.spans.back().site;
  const profile::StringId name = profile.strings.intern(domain);
  const auto [known, is_new] = domain_sites_.try_emplace({site, name});
  if (is_new) {
    if (limits_ != nullptr) limits_->count(profile::ReadLimits::rows);
    known->second = profile.add_site(profile.sites[site]);
    profile.sites.back().domain = name;
  }
  site = known->second;
}

void GpuTraceBuilder::add_startup(std::string_view path, const Place& place) {
  if (!has_times(place)) return;
  profile::Profile& profile = builder_.profile();
  if (profile.layers.empty()) {
    profile.add_layer("", "", profile::no_layer);
    profile.add_layer(path_of(profile::LayerRole::startup), "", profile::root_layer);
  }
  const auto [site, is_new] = startup_sites_.try_emplace(std::string(path));
  if (is_new) {
    constexpr profile::LayerId startup_layer = 1;
    site->second = profile.add_site({.kind = SiteKind::layer,
                                     .name = profile.strings.intern(path),
                                     .layer = profile.add_layer(path, "", startup_layer)});
  }
  add(site->second, place);
}

profile::Profile GpuTraceBuilder::finish() && {
  profile::Profile profile = std::move(builder_).finish();
  std::set<std::string_view> used;
  std::set<int64_t> devices;
  for (const profile::Track& track : profile.tracks) {
    if (track.device) devices.insert(*track.device);
  }
  for (const profile::Gpu& gpu : profile.context.hardware.gpus) {
    if (devices.contains(gpu.id)) used.insert(gpu.name);
  }
  profile.context.hardware.description = fmt::format("{}", fmt::join(used, ", "));
  return profile;
}

}  // namespace layerprof::import
