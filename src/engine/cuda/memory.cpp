#include "engine/cuda/memory.h"

#include <fmt/format.h>

#include "engine/errors.h"
#include "platform/text.h"

namespace layerprof::engine::cuda {
namespace {

std::string size_text(size_t bytes) { return format_bytes(static_cast<double>(bytes)); }

std::byte* allocate_on_device(const Device& device, size_t bytes) {
  CUdeviceptr address = 0;
  const CUresult result = driver().cuMemAlloc(&address, bytes);
  size_t free = 0;
  size_t total = 0;
  if (result == CUDA_ERROR_OUT_OF_MEMORY && driver().cuMemGetInfo(&free, &total) == CUDA_SUCCESS) {
    throw GpuOutOfMemory(
        fmt::format("the {} is out of memory: {} more is needed, and {} of its {} is free",
                    device.name(), size_text(bytes), size_text(free), size_text(total)));
  }
  check(result, "allocating memory");
  return reinterpret_cast<std::byte*>(address);  // NOLINT(performance-no-int-to-ptr)
}

std::byte* allocate_pinned(size_t bytes) {
  void* block = nullptr;
  const CUresult result = driver().cuMemHostAlloc(&block, bytes, 0);
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    throw OutOfMemory(fmt::format(
        "the host is out of memory: {} cannot be pinned for the GPU's copies", size_text(bytes)));
  }
  check(result, "pinning memory");
  return static_cast<std::byte*>(block);
}

}  // namespace

Memory::Memory(const std::shared_ptr<Device>& device, Kind kind, int64_t bytes) : size_(bytes) {
  if (bytes == 0) return;
  const Current current(*device);
  block_ = {kind == Kind::device ? allocate_on_device(*device, bytes) : allocate_pinned(bytes),
            Release{device, kind}};
}

bool Memory::grow(const std::shared_ptr<Device>& device, Kind kind, int64_t bytes) {
  if (size_ >= bytes) return false;
  *this = {};  // So that the old and the new are never held together.
  *this = Memory(device, kind, bytes);
  return true;
}

void Memory::Release::operator()(std::byte* block) const {
  const Current current(*device);
  kind == Kind::device ? driver().cuMemFree(address_of(block)) : driver().cuMemFreeHost(block);
}

}  // namespace layerprof::engine::cuda
