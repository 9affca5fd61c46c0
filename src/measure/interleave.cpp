#include "measure/interleave.h"

#include <algorithm>
#include <cassert>

#include "measure/statistics.h"

namespace layerprof::measure {
namespace {

// A turn is too short for the machine's speed to change much, and far longer than refilling caches.
constexpr Nanoseconds turn_time = 100 * millisecond;
// More runs than this tell nothing new about a tiny model, and only make its profile large.
constexpr int64_t most_runs_in_turn = 200;
// Measuring has settled when each mean's standard error is this small, after enough runs and rounds
// to have seen the machine's speed vary.
constexpr double settled_error = 0.005;
constexpr size_t settled_runs = 10;
constexpr int settled_rounds = 8;
// A slow model gets this many runs even past the default time limit, so that it has a spread.
constexpr size_t fewest_default_runs = 3;

bool has_settled(const Timings& timings) {
  return std::ranges::all_of(timings.nanoseconds, [](const std::vector<double>& series) {
    return series.size() >= settled_runs &&
           summarize(series).relative_error().value_or(0) <= settled_error;
  });
}

std::optional<StopReason> reason_to_stop(const Timings& timings, const Budget& budget, int rounds,
                                         Nanoseconds elapsed) {
  const size_t runs = timings.nanoseconds.front().size();
  const auto cycle = static_cast<size_t>(budget.cycle);
  if (runs % cycle != 0) return std::nullopt;
  if (budget.runs && runs / cycle >= static_cast<size_t>(*budget.runs))
    return StopReason::runs_done;
  if (budget.time && elapsed >= *budget.time) return StopReason::time_up;
  if (budget.runs || budget.time) return std::nullopt;
  if (rounds >= settled_rounds && has_settled(timings)) return StopReason::settled;
  // A cycle can be long. Another is begun only if most of it fits into the time.
  const Nanoseconds half_cycle =
      cycle > 1 ? elapsed / static_cast<Nanoseconds>(2 * runs / cycle) : 0;
  if (elapsed + half_cycle >= budget.time_to_settle && runs >= fewest_default_runs)
    return StopReason::time_up;
  return std::nullopt;
}

// A small budget is still split into several turns, or it would be all of A, then all of B.
int64_t runs_in_turn(Nanoseconds run_time, size_t contenders, const Budget& budget) {
  constexpr int fewest_rounds = 4;
  Nanoseconds time = turn_time;
  if (budget.time) {
    time = std::min(time, *budget.time / (fewest_rounds * static_cast<int64_t>(contenders)));
  }
  int64_t runs = std::min(time / std::max<Nanoseconds>(run_time, 1), most_runs_in_turn);
  if (budget.runs) runs = std::min(runs, int64_t{*budget.runs} * budget.cycle / fewest_rounds);
  return std::max<int64_t>(runs, 1);
}

// A turn that passes the end of a cycle is cut back to it, so that measuring can stop there.
int64_t next_turn(int64_t full_turn, int64_t done, const Budget& budget) {
  int64_t end = done + full_turn;
  if (budget.runs) end = std::min(end, int64_t{*budget.runs} * budget.cycle);
  const int64_t cycle_end = end - end % budget.cycle;
  return (cycle_end > done ? cycle_end : end) - done;
}

// The previous turn filled the caches with other data. A short run can take several repeats to win
// them back: on an Ice Lake, the first five runs of a 1 ms graph were 25 to 40% slower than the
// rest.
void refill_caches(const Contender& contender, Nanoseconds run_time, const Budget& budget) {
  constexpr Nanoseconds enough_time = 10 * millisecond;
  constexpr int enough_runs = 8;
  Nanoseconds spent = 0;
  for (int run = 0; run < enough_runs && spent < enough_time; ++run) {
    const Nanoseconds time = contender(RunPurpose::warm_up);
    spent += budget.runs ? run_time : time;  // A count of runs must not depend on their times.
  }
}

// The loop must outlast a few of the scheduler's time slices, or it would not notice a busy core.
Nanoseconds reference_duration(Nanoseconds round_time) {
  return std::clamp(round_time / 20, 10 * millisecond, 200 * millisecond);
}

}  // namespace

std::string_view stop_reason_name(StopReason reason) {
  if (reason == StopReason::settled) return "settled";
  return reason == StopReason::runs_done ? "runs" : "time";
}

std::optional<Nanoseconds> warm_up(const Contender& contender, const Budget& budget,
                                   const Clock& clock) {
  constexpr Nanoseconds most_time = 500 * millisecond;
  constexpr int most_runs = 200;
  // Warm: this many runs in a row that are no more than 2% faster than the best before them.
  constexpr int steady_runs = 3;
  constexpr double improvement = 0.98;

  std::optional<Nanoseconds> last;
  if (budget.warmup_runs) {
    for (int run = 0; run < *budget.warmup_runs; ++run) last = contender(RunPurpose::warm_up);
    return last;
  }
  const Nanoseconds start = clock();
  last = contender(RunPurpose::warm_up);
  Nanoseconds best = *last;
  int steady = 0;
  const auto has_time_for_another = [&] { return clock() - start + *last <= most_time; };
  for (int run = 1; run < most_runs && steady < steady_runs && has_time_for_another(); ++run) {
    last = contender(RunPurpose::warm_up);
    steady = static_cast<double>(*last) < improvement * static_cast<double>(best) ? 0 : steady + 1;
    best = std::min(best, *last);
  }
  return last;
}

Timings interleave(std::span<const Contender> contenders, Nanoseconds run_time,
                   const Budget& budget, const Clock& clock, const ReferenceLoop& reference_loop,
                   const ProgressListener& listener) {
  assert(!contenders.empty());
  Timings timings{.nanoseconds = std::vector<std::vector<double>>(contenders.size())};
  const int64_t full_turn = runs_in_turn(run_time, contenders.size(), budget);
  // Only short runs depend on what is in the caches. The steps of a cycle count as short only up to
  // a point: a longer one reads more than the caches hold.
  const Nanoseconds longest_short_run = budget.cycle > 1 ? turn_time / 4 : turn_time;
  const bool rewarm =
      contenders.size() > 1 && run_time < longest_short_run && budget.warmup_runs != 0;

  Nanoseconds elapsed = 0;
  for (int rounds = 1;; ++rounds) {
    const Nanoseconds start = clock();
    const int64_t done = std::ssize(timings.nanoseconds.front());
    const int64_t turn = next_turn(full_turn, done, budget);
    for (size_t index = 0; index < contenders.size(); ++index) {
      if (rewarm) refill_caches(contenders[index], run_time, budget);
      for (int64_t run = 0; run < turn; ++run) {
        const Nanoseconds time = contenders[index](RunPurpose::measure);
        timings.nanoseconds[index].push_back(static_cast<double>(time));
      }
    }
    const Nanoseconds round_time = clock() - start;
    elapsed += round_time;
    if (reference_loop) {
      timings.reference_gflops.push_back(reference_loop(reference_duration(round_time)));
    }
    if (listener) listener(timings.nanoseconds.front().size(), elapsed);
    if (const auto reason = reason_to_stop(timings, budget, rounds, elapsed)) {
      timings.stop_reason = *reason;
      return timings;
    }
  }
}

}  // namespace layerprof::measure
