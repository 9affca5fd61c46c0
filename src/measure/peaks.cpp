#include "measure/peaks.h"

#include <algorithm>

namespace layerprof::measure {
namespace {

using Trials = std::vector<Trial>;

constexpr int fewest_good_trials = 3;

// A ceiling is the best that the machine can do, so this is the one place for a maximum.
double best_rate(const Trials& trials) { return std::ranges::max(trials, {}, &Trial::rate).rate; }

bool is_confirmed(const Trials& trials) {
  const double near_best = 0.95 * best_rate(trials);
  return std::ranges::count_if(trials, [&](const Trial& trial) {
           return trial.rate >= near_best;
         }) >= fewest_good_trials;
}

bool is_disturbed(const Trials& trials) {
  return std::ranges::count(trials, false, &Trial::was_interrupted) < fewest_good_trials;
}

}  // namespace

Peaks find_peaks(std::span<const std::function<Trial()>> loops, const Clock& clock) {
  constexpr Nanoseconds least_time = second;
  constexpr Nanoseconds most_time = 3 * second;
  // The first trial of a pair brings the loop's data back into the caches.
  constexpr int trials_in_turn = 2;

  std::vector<Trials> trials(loops.size());
  const Nanoseconds start = clock();
  for (int rounds = 1;; ++rounds) {
    for (size_t loop = 0; loop < loops.size(); ++loop) {
      for (int trial = 0; trial < trials_in_turn; ++trial) trials[loop].push_back(loops[loop]());
    }
    const Nanoseconds elapsed = clock() - start;
    if (elapsed < least_time || rounds < fewest_good_trials) continue;
    // On a busy machine more trials would not help.
    if (elapsed >= most_time || std::ranges::all_of(trials, is_confirmed) ||
        std::ranges::any_of(trials, is_disturbed)) {
      break;
    }
  }
  Peaks peaks{.was_disturbed = std::ranges::any_of(trials, is_disturbed)};
  for (const Trials& of_loop : trials) peaks.rates.push_back(best_rate(of_loop));
  return peaks;
}

}  // namespace layerprof::measure
