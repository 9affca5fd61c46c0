// Memory for weights and activations.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "engine/integer_math.h"

namespace layerprof::engine::cpu {

// Zeroed bytes, aligned to a cache line. Large blocks ask for huge pages, because a network uses
// more memory than the TLB covers with small pages, and huge ones are much quicker to fault in.
class Memory {
 public:
  Memory() = default;
  // Throws OutOfMemory.
  explicit Memory(int64_t bytes);

  std::byte* bytes() const { return data_; }
  float* floats() const { return reinterpret_cast<float*>(data_); }
  int64_t size() const { return size_; }

 private:
  struct Release {
    size_t mapped_bytes;  // 0 if it came from the heap.
    void operator()(void* block) const;
  };

  std::unique_ptr<void, Release> block_;
  std::byte* data_ = nullptr;
  int64_t size_ = 0;
};

inline constexpr int64_t float_bytes = sizeof(float);
inline constexpr int64_t cache_line_bytes = 64;

// Divides scratch memory into arrays, each aligned to a cache line. Given a null pointer, it only
// adds up their sizes.
class Carver {
 public:
  explicit Carver(std::byte* memory) : memory_(memory) {}

  template <typename Element>
  std::span<Element> take(int64_t count) {
    const int64_t start = bytes_;
    bytes_ += round_up(count * int64_t{sizeof(Element)}, cache_line_bytes);
    if (memory_ == nullptr) return {};
    return {reinterpret_cast<Element*>(memory_ + start), static_cast<size_t>(count)};
  }

  int64_t bytes() const { return bytes_; }

 private:
  std::byte* memory_;
  int64_t bytes_ = 0;
};

// Room for `count` floats, and for the vector that a routine may read past them.
Memory allocate_floats(int64_t count);

}  // namespace layerprof::engine::cpu
