#include "tune/search.h"

#include <algorithm>

#include "tune/pick_fastest.h"

namespace layerprof::tune {
namespace {

using engine::Choice;

// New candidates are compared with the best one this many at a time. That is few enough for the
// machine's speed not to drift much within one round of timings.
constexpr int batch_size = 7;
// A problem with a smaller share of the model's time gets one batch and no more.
constexpr double negligible_share = 0.002;

// The state of the search for one problem.
struct ProblemSearch {
  const Workload* workload;
  std::vector<Choice> candidates;
  engine::PlanEntry* entry;
  double best_ns = 0;
  int batches_without_gain = 0;

  double model_ns() const { return best_ns * workload->calls; }
};

ProblemSearch begin_search(const Workload& workload, Bench& bench, const Limits& limits,
                           engine::PlanSection& plan) {
  std::vector<Choice> candidates = bench.candidates(workload.problem);
  candidates.resize(std::min<size_t>(candidates.size(), std::max(limits.trials, 1)));
  engine::PlanEntry& entry = plan.entries[workload.problem];
  if (!bench.accepts(workload.problem, entry.choice)) entry = {candidates.front(), 1};
  return {&workload, std::move(candidates), &entry};
}

// Prefers the problems that take most of the model's time, unless their last batches gained
// nothing.
ProblemSearch* most_promising(std::vector<ProblemSearch>& searches) {
  double total_ns = 0;
  for (const ProblemSearch& one : searches) total_ns += one.model_ns();
  ProblemSearch* best = nullptr;
  double best_promise = -1;
  for (ProblemSearch& one : searches) {
    const bool is_negligible =
        one.entry->trials > batch_size && one.model_ns() < negligible_share * total_ns;
    if (one.entry->trials >= std::ssize(one.candidates) || is_negligible) continue;
    const double promise =
        one.model_ns() / (1 + one.batches_without_gain) / (1 + one.entry->trials);
    if (promise > best_promise) {
      best = &one;
      best_promise = promise;
    }
  }
  return best;
}

// Returns false if time ran out. The plan's entry is then unchanged.
bool try_next_batch(ProblemSearch& state, Bench& bench, const std::function<bool()>& is_time_up,
                    Progress& progress) {
  const engine::Problem& problem = state.workload->problem;
  engine::PlanEntry& entry = *state.entry;
  const int count = std::min(batch_size, static_cast<int>(state.candidates.size()) - entry.trials);
  std::vector<Choice> choices = {entry.choice};
  const auto first = state.candidates.begin() + entry.trials;
  choices.insert(choices.end(), first, first + count);

  const std::optional<Fastest> fastest =
      pick_fastest({.count = choices.size(),
                    .time = [&](size_t index) { return bench.time(problem, choices[index]); },
                    .is_correct =
                        [&](size_t index) {
                          const bool is_correct = bench.is_correct(problem, choices[index]);
                          progress.rejected += is_correct ? 0 : 1;
                          return is_correct;
                        },
                    .is_time_up = is_time_up});
  if (!fastest) return false;
  entry = {choices[fastest->index], entry.trials + count};
  state.best_ns = fastest->median_ns;
  state.batches_without_gain = fastest->index == 0 ? state.batches_without_gain + 1 : 0;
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

  std::vector<ProblemSearch> searches;
  for (const Workload& workload : workloads) {
    const measure::Nanoseconds begun = clock();
    ProblemSearch& state = searches.emplace_back(begin_search(workload, bench, limits, plan));
    // The first timing is discarded, since it pays for cold code and untouched memory.
    for (int run = 0; run < 2 && !is_time_up(); ++run) {
      state.best_ns = static_cast<double>(bench.time(workload.problem, state.entry->choice));
    }
    progress.spent[searches.size() - 1] = clock() - begun;
  }
  while (ProblemSearch* const state = most_promising(searches)) {
    const measure::Nanoseconds begun = clock();
    progress.ran_out_of_time = !try_next_batch(*state, bench, is_time_up, progress);
    progress.spent[state - searches.data()] += clock() - begun;
    if (progress.ran_out_of_time) break;
    on_progress(progress);
  }
  return progress;
}

}  // namespace layerprof::tune
