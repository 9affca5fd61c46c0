#include "measure/ceilings.h"

#include <hwy/aligned_allocator.h>

#include <algorithm>
#include <barrier>
#include <span>
#include <thread>

#include "measure/peak_loops.h"
#include "platform/memory.h"

namespace layerprof::measure {
namespace {

// Does a little work on the numbered thread, and returns how much.
using Step = std::function<double(int thread)>;

// A ceiling is the best that the machine can do, so this is the one place for a maximum.
class PeakMeter {
 public:
  PeakMeter(int threads, const Clock& clock) : threads_(threads), clock_(clock) {}

  // Billions of the step's units a second, over all threads at once.
  double peak_rate(const Step& step) {
    constexpr int trials = 10;
    constexpr Nanoseconds trial_time = 6 * millisecond;
    struct Effort {
      Nanoseconds start = 0;
      Nanoseconds end = 0;
      double work = 0;
    };
    std::vector<std::vector<Effort>> efforts(trials, std::vector<Effort>(threads_));
    std::barrier together(threads_);
    const auto work_on = [&](int thread) {
      for (std::vector<Effort>& trial : efforts) {
        together.arrive_and_wait();
        Effort effort{.start = clock_()};
        do {
          effort.work += step(thread);
          effort.end = clock_();
        } while (effort.end - effort.start < trial_time);
        trial[thread] = effort;
      }
    };
    {
      std::vector<std::jthread> others;
      for (int thread = 1; thread < threads_; ++thread) others.emplace_back(work_on, thread);
      work_on(0);
    }

    double peak = 0;
    for (const std::vector<Effort>& trial : efforts) {
      double work = 0;
      for (const Effort& effort : trial) work += effort.work;
      const Nanoseconds elapsed = std::ranges::max(trial, {}, &Effort::end).end -
                                  std::ranges::min(trial, {}, &Effort::start).start;
      peak = std::max(peak, work / static_cast<double>(elapsed));
    }
    return peak;
  }

  double peak_bandwidth(int64_t bytes) {
    const size_t count = static_cast<size_t>(bytes / threads_) / sizeof(float);
    std::vector<hwy::AlignedFreeUniquePtr<float[]>> buffers;
    for (int thread = 0; thread < threads_; ++thread) {
      buffers.push_back(hwy::AllocateAligned<float>(count));
      if (!buffers.back()) throw std::bad_alloc();
      std::fill_n(buffers.back().get(), count, 1.0F);
    }
    constexpr int64_t step_bytes = 4 << 20;  // Long against reading the clock.
    const int64_t repeats = std::max<int64_t>(step_bytes * threads_ / bytes, 1);
    const auto rate_of = [&](double (*loop)(std::span<float>, int64_t)) {
      return peak_rate([&](int thread) { return loop({buffers[thread].get(), count}, repeats); });
    };
    return std::max(rate_of(read_floats), rate_of(update_floats));
  }

 private:
  int threads_;
  const Clock& clock_;
};

}  // namespace

Ceilings measure_ceilings(const Processor& processor, int threads, const Clock& clock) {
  constexpr int64_t repeats = 20'000;
  threads = std::min(threads, processor.cores);
  const ContentionMeter contention;
  PeakMeter meter(threads, clock);
  Ceilings ceilings;
  ceilings.gflops = meter.peak_rate([](int) { return multiply_add_floats(repeats); });
  ceilings.int8_gops =
      std::max(meter.peak_rate([](int) { return multiply_add_bytes_in_pairs(repeats); }),
               meter.peak_rate([](int) { return multiply_add_bytes_in_fours(repeats); }));

  // Each core has its own caches but for the last, which they share. A level is measured on a
  // working set that overflows the one before it and fits well within its own.
  int64_t previous = 0;
  for (size_t level = 0; level < processor.cache_bytes.size(); ++level) {
    const bool is_shared = level > 1 && level + 1 == processor.cache_bytes.size();
    const int64_t capacity = processor.cache_bytes[level] * (is_shared ? 1 : threads);
    if (capacity <= 2 * previous) continue;
    const int64_t working_set = previous == 0 ? capacity / 2 : std::min(4 * previous, capacity / 2);
    ceilings.bandwidths.push_back({capacity, meter.peak_bandwidth(working_set)});
    previous = capacity;
  }
  int64_t beyond_caches = std::clamp<int64_t>(4 * previous, 128 << 20, 1 << 30);
  if (const auto available = available_memory_bytes()) {
    beyond_caches = std::clamp<int64_t>(*available / 4, 16 << 20, beyond_caches);
  }
  ceilings.bandwidths.push_back({beyond_caches, meter.peak_bandwidth(beyond_caches)});
  ceilings.waiting_share = contention.waiting_share();
  return ceilings;
}

}  // namespace layerprof::measure
