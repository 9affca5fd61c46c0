#include "tune/pick_fastest.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "measure/statistics.h"

namespace layerprof::tune {
namespace {

// Enough pairs to see a difference of 2% on a shared machine.
constexpr int most_rounds = 24;
// With fewer pairs than this, a confidence interval means little.
constexpr int fewest_rounds_to_win = 8;
// One bad timing proves nothing, since anything may have interrupted it.
constexpr int fewest_rounds_to_lose = 2;
// A smaller gain is not worth a change, and among many candidates it is mostly luck.
constexpr double least_gain = 0.01;

// How much slower than the best a candidate may look and still be kept: from 18% down to 3%.
double tolerance(int rounds) { return 0.3 / std::pow(rounds, 0.75); }

}  // namespace

std::optional<Fastest> pick_fastest(const Candidates& candidates) {
  std::vector<std::vector<double>> times(candidates.count);
  std::vector<measure::Ratio> ratios(candidates.count);  // To number 0, which is never dropped.
  std::vector<size_t> remaining(candidates.count);
  std::iota(remaining.begin(), remaining.end(), 0);
  const auto relative_time = [&](size_t index) { return ratios[index].value; };
  std::vector<std::optional<bool>> verdicts(candidates.count);
  const auto is_correct = [&](size_t index) {
    if (!verdicts[index]) verdicts[index] = candidates.is_correct(index);
    return *verdicts[index];
  };
  const auto surely_wins = [&](size_t index) {
    return ratios[index].value < 1 - least_gain && ratios[index].high.value_or(1) < 1;
  };

  for (int round = 1; round <= most_rounds; ++round) {
    for (size_t turn = 0; turn < remaining.size(); ++turn) {
      if (candidates.is_time_up()) return std::nullopt;
      const size_t index = remaining[(turn + round) % remaining.size()];
      times[index].push_back(std::max(static_cast<double>(candidates.time(index)), 1.0));
    }
    if (round < fewest_rounds_to_lose) continue;
    for (const size_t index : remaining) {
      ratios[index] = measure::paired_ratio(times[index], times[0]);
    }

    // Wrong kernels are often fast, so the best is checked before others are dropped in its favour.
    size_t best = std::ranges::min(remaining, {}, relative_time);
    while (relative_time(best) < 1 - least_gain && !is_correct(best)) {
      std::erase(remaining, best);
      best = std::ranges::min(remaining, {}, relative_time);
    }
    const double shortest = std::ranges::min(times[best]);
    std::erase_if(remaining, [&](size_t index) {
      if (index == 0) return false;
      // Its shortest run must be slow too, since interference only ever adds time.
      const bool lags = ratios[index].value > ratios[best].value * (1 + tolerance(round)) &&
                        std::ranges::min(times[index]) > shortest * (1 + tolerance(round) / 2);
      const bool cannot_win =
          round >= fewest_rounds_to_win && ratios[index].low.value_or(0) > 1 - least_gain;
      return lags || cannot_win;
    });
    if (remaining.size() == 1) break;
    if (remaining.size() == 2 && round >= fewest_rounds_to_win && surely_wins(remaining[1])) break;
  }

  std::ranges::stable_sort(remaining, {}, relative_time);
  for (const size_t index : remaining) {
    if (surely_wins(index) && is_correct(index)) {
      return Fastest{index, measure::median(times[index])};
    }
  }
  return Fastest{0, measure::median(times[0])};
}

}  // namespace layerprof::tune
