// Times several things against each other, A B A B, until the evidence suffices.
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

// Runs once and returns the time that it took. Set-up inside the call need not be counted.
using Contender = std::function<Nanoseconds(RunPurpose)>;

// With neither `runs` nor `time`, measuring stops once the means have settled, or at
// `default_time_limit`. With both, it stops at whichever comes first.
struct Budget {
  std::optional<int> warmup_runs;
  std::optional<int> runs;
  std::optional<Nanoseconds> time;
};

inline constexpr Nanoseconds default_time_limit = 5 * second;

enum class StopReason { settled, runs_done, time_up };

// As reports and saved profiles spell it: "settled", "runs" or "time".
std::string_view stop_reason_name(StopReason reason);

struct Timings {
  // For each contender, equally many; the i-th of each were taken side by side.
  std::vector<std::vector<double>> nanoseconds;
  StopReason stop_reason = StopReason::settled;
};

// Told, between turns, of the runs kept so far for each contender and the time spent.
using ProgressListener = std::function<void(size_t runs, Nanoseconds elapsed)>;

// Warms up one contender, as `budget` asks or else until its time stops falling, and returns the
// time of its last run, if it made any.
std::optional<Nanoseconds> warm_up(const Contender& contender, const Budget& budget,
                                   const Clock& clock);

// Measures contenders that have been warmed up. `run_time` is roughly the slowest one's.
Timings interleave(std::span<const Contender> contenders, Nanoseconds run_time,
                   const Budget& budget, const Clock& clock, const ProgressListener& listener = {});

}  // namespace layerprof::measure
