#include "tune/heat.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "measure/statistics.h"

namespace layerprof::tune {
namespace {

// Enough pairs to tell 2% apart on a shared machine.
constexpr int most_rounds = 24;
// With fewer pairs than this, a confidence interval means little.
constexpr int fewest_rounds_to_win = 8;
// One bad timing proves nothing, since anything may have interrupted it.
constexpr int fewest_rounds_to_lose = 2;
// A smaller gain is not worth a change, and is mostly the luck of many tries.
constexpr double least_gain = 0.01;

// How much slower than the best a runner may look, and stay in: 18% at first, 3% at the end.
double tolerance(int rounds) { return 0.3 / std::pow(rounds, 0.75); }

}  // namespace

std::optional<HeatResult> run_heat(const Heat& heat) {
  std::vector<std::vector<double>> times(heat.runners);
  std::vector<measure::Ratio> ratios(heat.runners);  // To the champion, who runs to the end.
  std::vector<size_t> alive(heat.runners);
  std::iota(alive.begin(), alive.end(), 0);
  const auto relative_time = [&](size_t runner) { return ratios[runner].value; };
  std::vector<std::optional<bool>> verdicts(heat.runners);
  const auto is_correct = [&](size_t runner) {
    if (!verdicts[runner]) verdicts[runner] = heat.is_correct(runner);
    return *verdicts[runner];
  };
  const auto surely_wins = [&](size_t runner) {
    return ratios[runner].value < 1 - least_gain && ratios[runner].high.value_or(1) < 1;
  };

  for (int round = 1; round <= most_rounds; ++round) {
    for (size_t turn = 0; turn < alive.size(); ++turn) {
      if (heat.is_time_up()) return std::nullopt;
      const size_t runner = alive[(turn + round) % alive.size()];
      times[runner].push_back(std::max(static_cast<double>(heat.time(runner)), 1.0));
    }
    if (round < fewest_rounds_to_lose) continue;
    for (const size_t runner : alive)
      ratios[runner] = measure::paired_ratio(times[runner], times[0]);

    // A leader is checked before it may put others out, since a wrong answer is often a quick one.
    size_t best = std::ranges::min(alive, {}, relative_time);
    while (relative_time(best) < 1 - least_gain && !is_correct(best)) {
      std::erase(alive, best);
      best = std::ranges::min(alive, {}, relative_time);
    }
    const double fastest = std::ranges::min(times[best]);
    std::erase_if(alive, [&](size_t runner) {
      if (runner == 0) return false;
      // Its quickest run must be slow too: interference only ever adds time.
      const bool lags = ratios[runner].value > ratios[best].value * (1 + tolerance(round)) &&
                        std::ranges::min(times[runner]) > fastest * (1 + tolerance(round) / 2);
      const bool cannot_win =
          round >= fewest_rounds_to_win && ratios[runner].low.value_or(0) > 1 - least_gain;
      return lags || cannot_win;
    });
    if (alive.size() == 1) break;
    if (alive.size() == 2 && round >= fewest_rounds_to_win && surely_wins(alive[1])) break;
  }

  std::ranges::stable_sort(alive, {}, relative_time);
  for (const size_t runner : alive) {
    if (surely_wins(runner) && is_correct(runner)) {
      return HeatResult{runner, measure::median(times[runner])};
    }
  }
  return HeatResult{0, measure::median(times[0])};
}

}  // namespace layerprof::tune
