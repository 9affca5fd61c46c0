// Makes ranges nest that overlap only in part, as NVTX's start/end ranges may.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "profile/profile.h"

namespace layerprof::profile {

// Of two spans that overlap, the one with the stronger claim keeps the time that they share. If
// their claims are equal, the later one does.
enum class Claim : uint8_t {
  start_end_range,
  library_range,  // In an NVTX domain of its own.
  range,
  absolute,  // An operator, a call or a module. It is never shortened.
};

// A span's new times.
struct Shortening {
  size_t index = 0;
  Nanoseconds start = 0;
  Nanoseconds duration = 0;
};

// `spans` must be sorted for nesting, and must be sorted again once the shortenings are applied.
std::vector<Shortening> resolve_overlaps(std::span<const Span> spans,
                                         const std::function<Claim(const Span&)>& claim_of);

// Applies the shortenings, and returns how many were more than a clock's rounding.
int64_t shorten(std::vector<Span>& spans, std::span<const Shortening> shortenings);

// Adds a counter and a warning, unless `count` is 0.
void report_shortened_ranges(int64_t count, Context& context);

}  // namespace layerprof::profile
