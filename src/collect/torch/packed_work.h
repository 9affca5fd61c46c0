// The work of the quantised operators, whose weights Kineto cannot see.
#pragma once

#include "collect/torch/manifest.h"

namespace layerprof::collect {

bool uses_packed_weight(std::string_view op, const Module& module);

// The work of the float operator on the same shapes, with one byte for each element.
profile::Work count_packed_work(const profile::Shape& input, const Module& module);

}  // namespace layerprof::collect
