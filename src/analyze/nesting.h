// Gives each nanosecond one owner: the innermost span at work, shared if several threads are.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "profile/profile.h"

namespace layerprof::analyze {

inline constexpr int32_t no_span = -1;

// By track, then by start, and a span before those that it contains.
void sort_for_nesting(std::span<profile::Span> spans);

// For each of the sorted spans, the index of the innermost one that contains it. A span that ends
// after the one in which it starts, as rounded clocks have it, is cut short to fit.
std::vector<int32_t> nest(std::span<profile::Span> spans);

// For each nested span, the time in which it was the innermost on its track. An instant in which
// several tracks are at work is shared equally, so the sum is the time in which any was.
std::vector<double> own_times(std::span<const profile::Span> spans,
                              std::span<const int32_t> parents);

}  // namespace layerprof::analyze
