#include "measure/ceilings.h"

#include <hwy/aligned_allocator.h>

#include <algorithm>
#include <array>
#include <memory>
#include <span>

#include "measure/peak_loops.h"
#include "measure/peaks.h"
#include "platform/memory.h"

namespace layerprof::measure {
namespace {

// A level of cache, or main memory.
struct Level {
  int64_t capacity_bytes = 0;
  int64_t working_set_bytes = 0;  // Overflows the level before it, and fits well within this one.
};

std::vector<Level> list_levels(const Processor& processor, int threads) {
  std::vector<Level> levels;
  int64_t previous = 0;
  for (size_t level = 0; level < processor.cache_bytes.size(); ++level) {
    // Each core has its own caches, except for the last level, which they share.
    const bool is_shared = level > 1 && level + 1 == processor.cache_bytes.size();
    const int64_t capacity = processor.cache_bytes[level] * (is_shared ? 1 : threads);
    if (capacity <= 2 * previous) continue;
    levels.push_back(
        {capacity, previous == 0 ? capacity / 2 : std::min(4 * previous, capacity / 2)});
    previous = capacity;
  }
  // Cores may have a last level each, and it keeps part of a set that is a few times too large.
  int64_t beyond_caches = std::clamp<int64_t>(8 * previous, 256 << 20, 1 << 30);
  if (const auto available = available_memory_bytes()) {
    beyond_caches = std::clamp<int64_t>(*available / 4, 16 << 20, beyond_caches);
  }
  levels.push_back({beyond_caches, beyond_caches});
  return levels;
}

using MemoryLoop = double (*)(std::span<float>, int64_t);

// Two steps over one working set: the first reads it in order, and the second runs `other_loop`.
std::array<Step, 2> memory_steps(int64_t bytes, int threads, MemoryLoop other_loop) {
  const size_t count = static_cast<size_t>(bytes / threads) / sizeof(float);
  const auto buffers = std::make_shared<std::vector<hwy::AlignedFreeUniquePtr<float[]>>>();
  for (int thread = 0; thread < threads; ++thread) {
    buffers->push_back(hwy::AllocateAligned<float>(count));
    if (!buffers->back()) throw std::bad_alloc();
    std::fill_n(buffers->back().get(), count, 1.0F);
  }
  constexpr int64_t step_bytes = 4 << 20;  // This takes far longer than reading the clock.
  const int64_t repeats = std::max<int64_t>(step_bytes * threads / bytes, 1);
  const auto step_of = [&](MemoryLoop loop) -> Step {
    return [=](int thread) { return loop({(*buffers)[thread].get(), count}, repeats); };
  };
  return {step_of(read_floats), step_of(other_loop)};
}

}  // namespace

Ceilings measure_ceilings(const Processor& processor, int threads) {
  // Shorter than a time slice, so that some trials run through even on a machine that is in use.
  constexpr Nanoseconds trial_time = 2 * millisecond;
  constexpr int64_t repeats = 5'000;
  const TrialRunner runner(threads);
  std::vector<std::function<Trial()>> loops;
  const auto add_loop = [&](const Step& step) {
    loops.emplace_back([&runner, step] { return runner.run(step, trial_time); });
  };
  add_loop([](int) { return multiply_add_floats(repeats); });
  add_loop([](int) { return multiply_add_bytes_in_pairs(repeats); });
  add_loop([](int) { return multiply_add_bytes_in_fours(repeats); });
  const std::vector<Level> levels = list_levels(processor, runner.threads());
  for (const Level& level : levels) {
    // What comes from memory is mostly weights, which are only read. Reading and writing back moves
    // up to twice as many bytes a second, and no product could come near that.
    const MemoryLoop other_loop =
        &level == &levels.back() ? read_floats_side_by_side : update_floats;
    std::ranges::for_each(memory_steps(level.working_set_bytes, runner.threads(), other_loop),
                          add_loop);
  }

  const Peaks peaks = find_peaks(loops, steady_now);
  auto rate = peaks.rates.begin();
  const auto better_of_next_two = [&rate] {
    const double first = *rate++;
    return std::max(first, *rate++);
  };
  Ceilings ceilings{.gflops = *rate++, .was_disturbed = peaks.was_disturbed};
  ceilings.int8_gops = better_of_next_two();
  for (const Level& level : levels) {
    ceilings.bandwidths.push_back({level.capacity_bytes, better_of_next_two()});
  }
  return ceilings;
}

}  // namespace layerprof::measure
