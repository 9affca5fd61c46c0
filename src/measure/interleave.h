// Times several things in alternation, A B A B, until their means are known well enough.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "measure/clock.h"

namespace layerprof::measure {

// Whether a run's time is kept, or the run only warms the caches.
enum class RunPurpose { warm_up, measure };

// One of the things that are timed. It runs once and returns the time that this took, which need
// not include its own set-up.
using Contender = std::function<Nanoseconds(RunPurpose)>;

// Runs a fixed loop for about the given time, and returns its speed in GFLOP/s for each thread.
using ReferenceLoop = std::function<double(Nanoseconds duration)>;

inline constexpr Nanoseconds default_time_limit = 5 * second;

// With neither `runs` nor `time`, measuring stops once the means have settled, or at
// `time_to_settle`. With both, it stops at whichever comes first.
struct Budget {
  std::optional<int> warmup_runs;
  std::optional<int> runs;
  std::optional<Nanoseconds> time;
  Nanoseconds time_to_settle = default_time_limit;
  // The runs differ, and repeat after this many, as a generation's steps do. Measuring then stops
  // only after a whole cycle, and `runs` counts cycles.
  int cycle = 1;
};

enum class StopReason { settled, runs_done, time_up };

// As reports and saved profiles spell it: "settled", "runs" or "time".
std::string_view stop_reason_name(StopReason reason);

struct Timings {
  // For each contender, equally many; the i-th of each were taken side by side.
  std::vector<std::vector<double>> nanoseconds;
  StopReason stop_reason = StopReason::settled;
  std::vector<double> reference_gflops;  // One for each round.
};

// Told after each round how many runs each contender has made, and how much time has passed.
using ProgressListener = std::function<void(size_t runs, Nanoseconds elapsed)>;

// Warms up one contender, as `budget` asks or else until its time stops falling, and returns the
// time of its last run, if it made any.
std::optional<Nanoseconds> warm_up(const Contender& contender, const Budget& budget,
                                   const Clock& clock);

// Measures contenders that have been warmed up. `run_time` is roughly the slowest one's. In a
// round, each contender gets one turn of several runs, and then the reference loop runs, if there
// is one. The loop's time does not count against the budget. With a budget of runs alone, the
// sequence of runs depends only on the arguments, so the ranks of a distributed job stay in step.
Timings interleave(std::span<const Contender> contenders, Nanoseconds run_time,
                   const Budget& budget, const Clock& clock,
                   const ReferenceLoop& reference_loop = {}, const ProgressListener& listener = {});

}  // namespace layerprof::measure
