// Failures that are not the model's fault. Callers tell them apart by type.
#pragma once

#include "platform/error.h"

namespace layerprof::engine {

// The host has no room for an allocation. A smaller input may still run.
class OutOfMemory : public Error {
 public:
  using Error::Error;
};

// The same for the GPU's memory.
class GpuOutOfMemory : public Error {
 public:
  using Error::Error;
};

// The GPU or its driver is missing, is too old, or has failed.
class GpuError : public Error {
 public:
  using Error::Error;
};

}  // namespace layerprof::engine
