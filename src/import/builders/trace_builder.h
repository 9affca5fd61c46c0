// Builds the profile of a timeline: finds each event's site and track, and keeps few of either.
#pragma once

#include <map>
#include <string>
#include <unordered_map>

#include "import/pytorch/torch_calls.h"
#include "profile/profile.h"

namespace layerprof::import {

class TraceBuilder {
 public:
  TraceBuilder(std::string_view source, std::string runtime);

  // The arguments set apart the calls of an operator that do different work.
  profile::SiteId site(profile::SiteKind kind, std::string_view name,
                       const TorchArguments& arguments = {});
  profile::TrackId track(int64_t process, int64_t thread, std::optional<int64_t> device = {});

  // An event with an impossible time is counted as lost.
  void add(const profile::Span& span);
  void add(const profile::Allocation& allocation) { profile_.allocations.push_back(allocation); }

  // An NVTX range. Those of PyTorch's emit_nvtx() are its operators, and all others are layers.
  void add_range(std::string_view name, profile::Nanoseconds start, profile::Nanoseconds end,
                 profile::TrackId track);

  // A link for a correlation id, which is unique only within its process.
  int64_t link(int64_t process, int64_t correlation);

  // For what a source knows beyond the above.
  profile::Profile& profile() { return profile_; }

  profile::Profile finish() &&;

 private:
  profile::Profile profile_;
  TorchCalls torch_calls_;
  std::unordered_map<std::string, profile::SiteId> sites_;
  std::string key_;  // Kept, so that looking up a site allocates nothing.
  std::map<std::tuple<int64_t, int64_t, std::optional<int64_t>>, profile::TrackId> tracks_;
  std::map<int64_t, int64_t> processes_;
};

// Whether an operator's name is that of an autograd function.
bool is_backward_function(std::string_view name);

}  // namespace layerprof::import
