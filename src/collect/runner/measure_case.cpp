#include "collect/runner/measure_case.h"

#include <fmt/format.h>

#include <algorithm>

#include "platform/memory.h"
#include "platform/processor.h"
#include "platform/text.h"

namespace layerprof::collect {
namespace {

using measure::Contender;
using measure::Nanoseconds;
using measure::RunPurpose;

Contender plain_runs_of(Runner& runner) {
  return [&runner](RunPurpose purpose) { return runner.run_plain(purpose); };
}

Contender profiled_runs_of(Runner& runner) {
  return [&runner](RunPurpose purpose) { return runner.run_profiled(purpose); };
}

// ONNX Runtime plans its memory when it first meets a shape, which makes a session's first
// generation slower than the rest. That is a few milliseconds, so it matters only to a short step.
void run_first_cycle(Runner& runner, Nanoseconds step_time, const measure::Budget& budget) {
  constexpr Nanoseconds longest_step = 200 * measure::millisecond;
  if (budget.cycle == 1 || budget.warmup_runs == 0 || step_time > longest_step) return;
  // Only a run with this purpose moves on to the next step. Its time is not kept.
  for (int step = 0; step < budget.cycle; ++step) runner.run_plain(RunPurpose::measure);
}

// Returns the time of a warm run. What a second run has left to warm is lost in a very long one.
Nanoseconds warm_up_after(Nanoseconds last_run, const Contender& contender,
                          const MeasureOptions& options) {
  constexpr Nanoseconds very_long_run = 5 * measure::second;
  if (last_run > very_long_run && !options.budget.warmup_runs) return last_run;
  return measure::warm_up(contender, options.budget, options.clock).value_or(last_run);
}

// This and the next return the time of a warm run.
Nanoseconds start_plain_runs(Runner& runner, const MeasureOptions& options) {
  profile::Context& context = runner.profile().context;
  options.status("loading");
  const PeakMemoryMeter memory;
  context.timing.load_time = runner.load();
  options.status("warming up");
  const Nanoseconds first_run = runner.run_plain(RunPurpose::warm_up);
  run_first_cycle(runner, first_run, options.budget);
  const Nanoseconds warm_run = warm_up_after(first_run, plain_runs_of(runner), options);
  context.timing.first_run_time = first_run;
  context.peak_memory.resident_bytes = memory.peak_bytes();
  return warm_run;
}

Nanoseconds start_profiled_runs(Runner& runner, const MeasureOptions& options) {
  runner.start_profiler(options.status);
  options.status("warming up");
  const Nanoseconds first_run = runner.run_profiled(RunPurpose::warm_up);
  return warm_up_after(first_run, profiled_runs_of(runner), options);
}

void compare_outputs(const Runners& runners) {
  Runner& baseline = *runners.front();
  baseline.profile().context.interleaving.emplace();
  const Outputs expected = baseline.compute_outputs();
  for (int64_t place = 1; place < std::ssize(runners); ++place) {
    Runner& runner = *runners[place];
    profile::Context& context = runner.profile().context;
    context.interleaving = {.place = place};
    const Tolerance tolerance{
        std::max(runner.tolerance().relative_error, baseline.tolerance().relative_error),
        baseline.tolerance().known_cause};
    check_outputs(runner.compute_outputs(), expected, tolerance, context);
  }
}

measure::Timings time_runs(std::span<const Contender> contenders, Nanoseconds run_time,
                           const measure::Budget& budget, const MeasureOptions& options) {
  const auto show_progress = [&options](size_t runs, Nanoseconds elapsed) {
    options.status(fmt::format("measuring: {}, {:.1f} s",
                               counted(static_cast<int64_t>(runs), "run"),
                               static_cast<double>(elapsed) / measure::second));
  };
  if (run_time > measure::second) {  // The first progress would be long in coming.
    options.status(fmt::format("measuring: a run takes {:.0f} s",
                               static_cast<double>(run_time) / measure::second));
  }
  return measure::interleave(contenders, run_time, budget, options.clock, options.reference_loop,
                             show_progress);
}

void keep_plain_runs(const measure::Timings& timings, size_t contender, profile::Profile& profile) {
  for (const double time : timings.nanoseconds[contender]) {
    profile.plain_run_times.push_back(static_cast<Nanoseconds>(time));
  }
  std::ranges::copy(timings.reference_gflops,
                    std::back_inserter(profile.context.timing.reference_gflops));
}

void take_turns(const Runners& runners, Nanoseconds slowest_run, const MeasureOptions& options) {
  for (const auto& runner : runners) {
    slowest_run = std::max(slowest_run, start_profiled_runs(*runner, options));
  }
  // The back ends' plain runs come one after another, since they are what is compared.
  std::vector<Contender> contenders;
  for (const auto& runner : runners) contenders.push_back(plain_runs_of(*runner));
  for (const auto& runner : runners) contenders.push_back(profiled_runs_of(*runner));
  measure::Budget budget = options.budget;
  if (budget.time) *budget.time *= std::ssize(runners);

  const ContentionMeter contention;
  const measure::Timings timings = time_runs(contenders, slowest_run, budget, options);
  const double waiting_share = contention.waiting_share();

  for (size_t index = 0; index < runners.size(); ++index) {
    profile::Profile& profile = runners[index]->profile();
    keep_plain_runs(timings, index, profile);
    profile.context.timing.stop_reason = measure::stop_reason_name(timings.stop_reason);
    profile.context.timing.waiting_share = waiting_share;
  }
}

// Half of the plain runs, then all the profiled ones, then the other half. A steady drift in the
// machine's speed so affects both kinds alike, and only one session is open at a time.
void take_long_turns(Runner& runner, Nanoseconds run_time, const MeasureOptions& options) {
  constexpr int fewest_default_runs = 3;
  const measure::Budget& whole = options.budget;
  const bool is_default = !whole.runs && !whole.time;
  profile::Profile& profile = runner.profile();
  const Contender plain[] = {plain_runs_of(runner)};
  const Contender profiled[] = {profiled_runs_of(runner)};
  measure::Budget first_half = whole;
  if (whole.runs) first_half.runs = (*whole.runs + 1) / 2;
  // A cycle that has begun is finished, so cycles must stop earlier.
  const int parts = whole.cycle > 1 && !whole.time ? 10 : 4;
  if (whole.time || !whole.runs)
    first_half.time = whole.time.value_or(whole.time_to_settle) / parts;

  const ContentionMeter contention;
  const measure::Timings before = time_runs(plain, run_time, first_half, options);
  profile.context.timing.waiting_share = contention.waiting_share();
  profile.context.timing.stop_reason = measure::stop_reason_name(before.stop_reason);
  keep_plain_runs(before, 0, profile);
  const int done = static_cast<int>(profile.plain_run_times.size()) / whole.cycle;
  int total = std::min(2 * done, whole.runs.value_or(INT32_MAX));
  if (is_default && whole.cycle == 1) total = std::max(total, fewest_default_runs);

  runner.unload_plain();
  start_profiled_runs(runner, options);
  // One cycle has enough runs for the layers, and reading its events takes longer than running it.
  const int profiled_runs = is_default && whole.cycle > 1 ? done : total;
  time_runs(profiled, run_time, {.runs = profiled_runs, .cycle = whole.cycle}, options);
  runner.stop_profiler();
  profile.context.timing.plain_runs_before = std::ssize(profile.plain_run_times);
  if (total == done) return;
  options.status("warming up");
  measure::warm_up(plain[0], whole, options.clock);
  keep_plain_runs(time_runs(plain, run_time, {.runs = total - done, .cycle = whole.cycle}, options),
                  0, profile);
}

}  // namespace

void measure_case(const Runners& runners, const MeasureOptions& options) {
  Nanoseconds slowest_run = 0;
  for (const auto& runner : runners) {
    slowest_run = std::max(slowest_run, start_plain_runs(*runner, options));
  }
  if (runners.size() > 1) {
    options.status("comparing outputs");
    compare_outputs(runners);
  }
  if (runners.size() == 1 && runners.front()->is_large()) {
    take_long_turns(*runners.front(), slowest_run, options);
  } else {
    take_turns(runners, slowest_run, options);
  }
  options.status("reading the profile");
  for (const auto& runner : runners) runner->finish();
}

}  // namespace layerprof::collect
