// Memory on a GPU, and pinned memory on the host.
#pragma once

#include <cstddef>
#include <memory>

#include "engine/cuda/device.h"

namespace layerprof::engine::cuda {

class Memory {
 public:
  enum class Kind { device, pinned };

  Memory() = default;
  // Throws GpuOutOfMemory or OutOfMemory.
  Memory(const std::shared_ptr<Device>& device, Kind kind, int64_t bytes);

  std::byte* bytes() const { return block_.get(); }
  int64_t size() const { return size_; }

  // Makes it at least this large. If it has to grow, it loses its contents and returns true.
  bool grow(const std::shared_ptr<Device>& device, Kind kind, int64_t bytes);

 private:
  struct Release {
    std::shared_ptr<Device> device;
    Kind kind;
    void operator()(std::byte* block) const;
  };

  std::unique_ptr<std::byte, Release> block_;
  int64_t size_ = 0;
};

inline CUdeviceptr address_of(const std::byte* place) {
  return reinterpret_cast<CUdeviceptr>(place);
}

}  // namespace layerprof::engine::cuda
