#include "profile/read_limits.h"

#include <fmt/format.h>

#include <algorithm>
#include <string_view>

#include "platform/error.h"

namespace layerprof::profile {
namespace {

struct Limit {
  std::string_view what;
  int64_t amount = 0;
  bool is_per_megabyte = true;
};

// In the order of ReadLimits::Kind. Together they hold a file of 1 MB to 500 MB of memory.
constexpr Limit limits[ReadLimits::kind_count] = {
    {"bytes of text", 64'000'000}, {"lines", 500'000},           {"cells", 4'000'000},
    {"events", 500'000},           {"layers and rows", 200'000}, {"bytes of names", 16'000'000},
    {"results", 1'000, false},
};

}  // namespace

int64_t ReadLimits::allowed(Kind kind) const {
  const double megabytes = std::max(static_cast<double>(stream_.stored_bytes()) / 1e6, 1.0);
  const Limit& limit = limits[kind];
  if (!limit.is_per_megabyte) return limit.amount;
  return static_cast<int64_t>(static_cast<double>(limit.amount) * megabytes * scale_);
}

void ReadLimits::check(Kind kind) {
  known_allowed_[kind] = allowed(kind);
  if (used_[kind] <= known_allowed_[kind]) return;
  const Limit& limit = limits[kind];
  const bool can_unpack = limit.is_per_megabyte && stream_.is_packed();
  throw Error(fmt::format("{} has over {} {}, the limit for a file{}; {}", stream_.name(),
                          known_allowed_[kind], limit.what,
                          limit.is_per_megabyte ? " of its size" : "",
                          can_unpack ? "unpack it first" : "split it into several files"));
}

}  // namespace layerprof::profile
