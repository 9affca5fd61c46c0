#include "analyze/compare/machine_change.h"

#include <algorithm>
#include <cmath>

#include "measure/statistics.h"

namespace layerprof::analyze {
namespace {

using Repeats = std::span<const Result* const>;

// A model can suffer more than the loop does: whatever shares its core also evicts its data.
constexpr double loop_exponent = 1.5;
// Whenever one of a model's threads waits for a core, the others soon wait for that one.
constexpr double waiting_exponent = 3;

// Over a side's repeats, in logarithms.
struct MachineState {
  measure::Moments loop_time;
  measure::Moments waiting;  // The time that threads wanted to run, over the time that they ran.
};

MachineState state_of(Repeats side) {
  constexpr double most_waiting_share = 0.99;
  MachineState state;
  for (const Result* const result : side) {
    const profile::Timing& timing = result->context.timing;
    std::vector<double> times;
    times.reserve(timing.reference_gflops.size());
    for (const double speed : timing.reference_gflops) times.push_back(1 / speed);
    state.loop_time.add(std::log(measure::summarize(times).mean));
    const double share = std::clamp(timing.waiting_share.value_or(0), 0.0, most_waiting_share);
    state.waiting.add(-std::log1p(-share));
  }
  return state;
}

// Repeats measure the machine's usual ups and downs along with the model's. So with repeats, only a
// difference beyond those counts.
double difference(const measure::Moments& before, const measure::Moments& after) {
  const double change = after.mean() - before.mean();
  if (!before.stddev() || !after.stddev()) return change;
  const double error = std::hypot(*before.stddev() / std::sqrt(before.count()),
                                  *after.stddev() / std::sqrt(after.count()));
  return std::abs(change) > 2 * error ? change : 0;
}

}  // namespace

std::optional<MachineChange> find_machine_change(Repeats before, Repeats after) {
  const profile::Context& first = before.front()->context;
  const auto is_comparable = [&first](const Result* result) {
    const profile::Context& context = result->context;
    const std::vector<double>& speeds = context.timing.reference_gflops;
    return !speeds.empty() && std::ranges::min(speeds) > 0 && !result->runs_on_gpu() &&
           context.source.name == first.source.name &&
           context.runtime.threads == first.runtime.threads;
  };
  if (!std::ranges::all_of(before, is_comparable) || !std::ranges::all_of(after, is_comparable)) {
    return std::nullopt;
  }
  const MachineState old_state = state_of(before);
  const MachineState new_state = state_of(after);
  const double by_loop = loop_exponent * difference(old_state.loop_time, new_state.loop_time);
  // With one thread, the loop waits for a core just as the model does.
  const bool has_threads = first.runtime.threads > 1;
  const double by_waiting =
      has_threads ? waiting_exponent * difference(old_state.waiting, new_state.waiting) : 0;
  const double less_waiting = std::min(old_state.waiting.mean(), new_state.waiting.mean());
  const double more_waiting = std::max(old_state.waiting.mean(), new_state.waiting.mean());
  return MachineChange{.ratio = std::exp(new_state.loop_time.mean() - old_state.loop_time.mean()),
                       .least_effect = std::min({0.0, by_loop, by_waiting}),
                       .most_effect = std::max({0.0, by_loop, by_waiting}),
                       .whole_run_doubt = has_threads ? less_waiting : 0,
                       .row_doubt = (has_threads ? waiting_exponent : 1) * more_waiting};
}

}  // namespace layerprof::analyze
