// The times of GPU work and of API calls, added up by name over a whole profile as nvprof does it.
// The other tables have means for each run.
#pragma once

#include <map>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "profile/profile.h"

namespace layerprof::analyze {

class TotalsByName {
 public:
  void add(const profile::Profile& profile, const profile::Span& span);
  void add(const profile::Profile& profile, const profile::SummaryRow& more);

  // Each row has a total and a percentage, and a mean if it has calls.
  std::vector<profile::SummaryRow> longest_first() const;

 private:
  std::vector<profile::SummaryRow> rows_;
  std::unordered_map<profile::StringId, size_t> places_;
  bool has_stated_shares_ = true;  // The percentages that a printed table gave still hold.
};

struct CallTotals {
  TotalsByName range;  // Only in the totals of a range: the range itself.
  TotalsByName gpu;
  TotalsByName api;
};

// Sorts in the order in which nvprof lists ranges. Its texts point into the profile.
struct RangeKey {
  int64_t thread;
  bool is_in_default_domain;
  std::string_view domain;
  std::string_view name;

  auto operator<=>(const RangeKey&) const = default;
};

// The operators that PyTorch's emit_nvtx() records are NVTX ranges too.
bool is_nvtx_range(const profile::Profile& profile, const profile::Site& site);

CallTotals total_calls(const profile::Profile& profile);
std::map<int64_t, CallTotals> total_calls_by_gpu(const profile::Profile& profile);
// A range holds the launches that its thread began inside it, and their work whenever that ran.
std::map<RangeKey, CallTotals> total_calls_by_range(const profile::Profile& profile);

}  // namespace layerprof::analyze
