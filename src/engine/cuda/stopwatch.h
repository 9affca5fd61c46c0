// Times one convolution on a GPU for the tuner, as it would run inside a model's graph.
#pragma once

#include "engine/cuda/graph.h"

namespace layerprof::engine::cuda {

class Stopwatch {
 public:
  Stopwatch(const std::shared_ptr<Device>& device, const Target& target)
      : device_(device), target_(target), stream_(device) {}

  // As Gpu::time_ns().
  int64_t time_ns(const ConvShape& problem, const Choice& choice, int64_t model_values);

 private:
  std::byte* room(Memory& memory, int64_t bytes);

  std::shared_ptr<Device> device_;
  Target target_;
  Stream stream_;
  Memory input_;
  Memory output_;
  Memory scratch_;
  // Each launch reads its weights from further along this ring, so that they come from the same
  // level of cache as the model's own would.
  Memory ring_;
  int64_t ring_position_ = 0;
};

}  // namespace layerprof::engine::cuda
