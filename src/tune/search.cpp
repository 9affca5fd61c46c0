#include "tune/search.h"

#include <algorithm>

#include "tune/heat.h"

namespace layerprof::tune {
namespace {

using engine::Choice;

// Few enough that a round is short against the machine's drift.
constexpr int challengers_in_heat = 7;
// A problem that takes less of the model's time than this gets one heat and no more.
constexpr double negligible_share = 0.002;

struct Contest {
  const Workload* workload;
  std::vector<Choice> candidates;
  engine::PlanEntry* entry;
  double champion_ns = 0;
  int heats_since_win = 0;

  double model_ns() const { return champion_ns * workload->calls; }
};

Contest enter(const Workload& workload, Bench& bench, const Limits& limits,
              engine::PlanSection& plan) {
  std::vector<Choice> candidates = bench.candidates(workload.problem);
  candidates.resize(std::min<size_t>(candidates.size(), std::max(limits.trials, 1)));
  engine::PlanEntry& entry = plan.entries[to_text(workload.problem)];
  if (!bench.accepts(workload.problem, entry.choice)) entry = {candidates.front(), 1};
  return {&workload, std::move(candidates), &entry};
}

// Effort goes where the model's time is, and leaves a problem whose challengers keep losing.
Contest* most_promising(std::vector<Contest>& contests) {
  double total_ns = 0;
  for (const Contest& contest : contests) total_ns += contest.model_ns();
  Contest* best = nullptr;
  double best_promise = -1;
  for (Contest& contest : contests) {
    const bool is_negligible = contest.entry->trials > challengers_in_heat &&
                               contest.model_ns() < negligible_share * total_ns;
    if (contest.entry->trials >= std::ssize(contest.candidates) || is_negligible) continue;
    const double promise =
        contest.model_ns() / (1 + contest.heats_since_win) / (1 + contest.entry->trials);
    if (promise > best_promise) {
      best = &contest;
      best_promise = promise;
    }
  }
  return best;
}

// False if time ran out, which leaves the entry as it was.
bool hold_heat(Contest& contest, Bench& bench, const std::function<bool()>& is_time_up,
               Progress& progress) {
  const engine::ConvProblem& problem = contest.workload->problem;
  engine::PlanEntry& entry = *contest.entry;
  const int count =
      std::min(challengers_in_heat, static_cast<int>(contest.candidates.size()) - entry.trials);
  std::vector<Choice> runners = {entry.choice};
  const auto first = contest.candidates.begin() + entry.trials;
  runners.insert(runners.end(), first, first + count);

  const std::optional<HeatResult> result =
      run_heat({.runners = runners.size(),
                .time = [&](size_t runner) { return bench.time(problem, runners[runner]); },
                .is_correct =
                    [&](size_t runner) {
                      const bool is_correct = bench.is_correct(problem, runners[runner]);
                      progress.rejected += is_correct ? 0 : 1;
                      return is_correct;
                    },
                .is_time_up = is_time_up});
  if (!result) return false;
  entry = {runners[result->winner], entry.trials + count};
  contest.champion_ns = result->winner_ns;
  contest.heats_since_win = result->winner == 0 ? contest.heats_since_win + 1 : 0;
  progress.trials += count;
  return true;
}

}  // namespace

Progress search(std::span<const Workload> workloads, Bench& bench, const Limits& limits,
                const measure::Clock& clock, engine::PlanSection& plan,
                const std::function<void(const Progress&)>& on_progress) {
  const measure::Nanoseconds start = clock();
  const auto is_time_up = [&] { return clock() - start >= limits.time; };
  Progress progress{.spent = std::vector<measure::Nanoseconds>(workloads.size())};

  std::vector<Contest> contests;
  for (const Workload& workload : workloads) {
    const measure::Nanoseconds entered = clock();
    Contest& contest = contests.emplace_back(enter(workload, bench, limits, plan));
    // The first timing pays for cold code and untouched memory.
    for (int run = 0; run < 2 && !is_time_up(); ++run) {
      contest.champion_ns =
          static_cast<double>(bench.time(workload.problem, contest.entry->choice));
    }
    progress.spent[contests.size() - 1] = clock() - entered;
  }
  while (Contest* const contest = most_promising(contests)) {
    const measure::Nanoseconds heat_start = clock();
    progress.ran_out_of_time = !hold_heat(*contest, bench, is_time_up, progress);
    progress.spent[contest - contests.data()] += clock() - heat_start;
    if (progress.ran_out_of_time) break;
    on_progress(progress);
  }
  return progress;
}

}  // namespace layerprof::tune
