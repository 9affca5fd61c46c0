// The GPU and the precision that kernels are chosen for.
#pragma once

#include <cstdint>

#include "engine/gpu.h"

namespace layerprof::engine::cuda {

struct Capacity {
  int processors = 1;
  int shared_bytes = 0;  // The most that one block may have.
  int64_t cache_bytes = 0;
};

struct Target {
  Precision precision = Precision::tf32;
  Capacity capacity;
};

// How the tensors between steps are stored.
inline Encoding storage_of(Precision precision) {
  return {precision == Precision::fp16 ? graph::ElementType::float16 : graph::ElementType::float32};
}

// Each separate array starts at a multiple of this, as the driver's own allocations do.
inline constexpr int64_t alignment_bytes = 256;

}  // namespace layerprof::engine::cuda
