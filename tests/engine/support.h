// What the engine's tests share: seeded random values, real threads, and made-up machines.
#pragma once

#include <random>
#include <span>
#include <thread>
#include <vector>

#include "engine/cpu/machine.h"
#include "engine/cpu/routines.h"
#include "engine/problem.h"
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

// The convolution that has this key in a plan.
template <typename Kind = FloatConv>
Kind conv(std::string_view key) {
  return std::get<Kind>(parse_problem("conv", key).value());
}

// With caches from a small laptop's to a large server's, and several numbers of threads.
inline std::vector<cpu::Machine> machines_with(const cpu::Routines& routines) {
  return {{"small", &routines, 1, 32 << 10, 256 << 10, 4 << 20},
          {"usual", &routines, 2, 32 << 10, 512 << 10, 32 << 20},
          {"large", &routines, 3, 48 << 10, 2 << 20, 300 << 20}};
}

// Every processor has these instructions, so a test that uses it chooses the same kernels anywhere.
inline cpu::Machine baseline_machine(int threads) {
  return {
      .processor = "baseline", .routines = cpu::supported_routines().back(), .threads = threads};
}

}  // namespace layerprof::engine::test
