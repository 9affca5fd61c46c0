// What the engine's tests share: seeded random values, and real threads.
#pragma once

#include <random>
#include <span>
#include <thread>
#include <vector>

#include "engine/threads.h"

namespace layerprof::engine::test {

class Random {
 public:
  explicit Random(uint32_t seed) : generator_(seed) {}

  int64_t between(int64_t low, int64_t high) {
    return std::uniform_int_distribution<int64_t>(low, high)(generator_);
  }

  bool one_in(int64_t chances) { return between(1, chances) == 1; }

  int64_t pick(std::initializer_list<int64_t> values) {
    return values.begin()[between(0, std::ssize(values) - 1)];
  }

  void fill(std::span<float> values) {
    std::uniform_real_distribution<float> uniform(-1, 1);
    for (float& value : values) value = uniform(generator_);
  }

  std::vector<float> floats(int64_t count) {
    std::vector<float> values(count);
    fill(values);
    return values;
  }

 private:
  std::minstd_rand generator_;
};

// A new thread for each task, so that ThreadSanitizer sees every pair of workers as concurrent.
inline ParallelFor fresh_threads() {
  return {[](void*, size_t count, void (*task)(void*, size_t), void* data) {
    std::vector<std::jthread> threads;
    threads.reserve(count);
    for (size_t index = 0; index < count; ++index) threads.emplace_back(task, data, index);
  }};
}

// A pool that has fewer threads than the engine was told: the tasks run in turn, last first.
inline ParallelFor one_thread() {
  return {[](void*, size_t count, void (*task)(void*, size_t), void* data) {
    while (count-- > 0) task(data, count);
  }};
}

}  // namespace layerprof::engine::test
