// Decides whether a kernel gave the right answer.
#pragma once

#include <span>

#include "engine/cpu/sample.h"

namespace layerprof::tune {

// Compares every output with `usual`, which the default kernel gave. Some outputs are also compared
// with the sample's expected values; computing all of those would take longer than the search.
bool is_right_output(const engine::cpu::Sample& sample, std::span<const float> actual,
                     std::span<const float> usual, double tolerance);

}  // namespace layerprof::tune
