#include "measure/trial.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <ctime>
#include <thread>

#include "platform/processor.h"

namespace layerprof::measure {
namespace {

struct ThreadResult {
  Nanoseconds start = 0;
  Nanoseconds end = 0;
  Nanoseconds on_core = 0;
  double work = 0;
};

Nanoseconds thread_cpu_time() {
  timespec time = {};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return time.tv_sec * second + time.tv_nsec;
}

ThreadResult repeat_step(const Step& step, int thread, Nanoseconds duration) {
  const Nanoseconds cpu_start = thread_cpu_time();
  ThreadResult result{.start = steady_now()};
  do {
    result.work += step(thread);
    result.end = steady_now();
  } while (result.end - result.start < duration);
  result.on_core = thread_cpu_time() - cpu_start;
  return result;
}

// Shares out among `count` threads the cores that the caller is not on. Left to itself, Linux may
// keep a new thread on its parent's core for a tenth of a second, and two threads then do the work
// of one. Where there are cores to spare, each thread gets several, and so can find an idle one.
std::vector<cpu_set_t> share_other_cores(const std::vector<std::vector<int>>& cores, int count) {
  std::vector<cpu_set_t> masks(count);
  const int own_cpu = sched_getcpu();
  int given = 0;
  for (const std::vector<int>& cpus : cores) {
    if (count == 0 || std::ranges::count(cpus, own_cpu) > 0) continue;
    cpu_set_t& mask = masks[given++ % count];
    for (const int cpu : cpus) CPU_SET(cpu, &mask);
  }
  return masks;
}

}  // namespace

TrialRunner::TrialRunner(int threads)
    : cores_(allowed_cores()), threads_(std::clamp(threads, 1, available_cores())) {}

Trial TrialRunner::run(const Step& step, Nanoseconds duration) const {
  std::vector<ThreadResult> results(threads_);
  std::atomic<int> not_ready = threads_;
  const auto work = [&](const std::stop_token& stop, int thread) {
    --not_ready;
    // The stop comes only if a later thread could not be started.
    while (not_ready > 0 && !stop.stop_requested()) std::this_thread::yield();
    results[thread] = repeat_step(step, thread, duration);
  };
  {
    std::vector<std::jthread> others;
    for (const cpu_set_t& mask : share_other_cores(cores_, threads_ - 1)) {
      others.emplace_back(work, static_cast<int>(others.size()) + 1);
      pthread_setaffinity_np(others.back().native_handle(), sizeof mask, &mask);
    }
    work({}, 0);
  }

  constexpr double least_share_on_core = 0.9;
  const auto elapsed =
      static_cast<double>(std::ranges::max(results, {}, &ThreadResult::end).end -
                          std::ranges::min(results, {}, &ThreadResult::start).start);
  Trial trial;
  for (const ThreadResult& result : results) {
    trial.rate += result.work / elapsed;
    const auto own_time = static_cast<double>(result.end - result.start);
    if (static_cast<double>(result.on_core) < least_share_on_core * own_time) {
      trial.was_interrupted = true;
    }
  }
  return trial;
}

}  // namespace layerprof::measure
