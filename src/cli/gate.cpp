#include "cli/gate.h"

#include <fmt/format.h>

#include <algorithm>

#include "analyze/compare/compare.h"
#include "analyze/compare/memory_changes.h"
#include "cli/console.h"
#include "platform/text.h"

namespace layerprof::cli {
namespace {

std::string advice_on_doubt(const analyze::Comparison& comparison) {
  constexpr double notable = 1.1;
  const double machine = comparison.machine_ratio.value_or(1);
  if (machine > notable || machine < 1 / notable) {
    return fmt::format("the machine itself was {}, so measure both sides again, in turns",
                       machine > 1 ? "slower" : "faster");
  }
  return comparison.before_repeats > 1 && comparison.after_repeats > 1
             ? "more repeats would narrow that"
             : "folders of repeats would narrow that";
}

ExitStatus gate_time(const analyze::Report& report, const analyze::Comparison& comparison,
                     double percent) {
  const analyze::GateAnswer answer = analyze::is_slower_by(report, comparison, percent);
  if (answer == analyze::GateAnswer::yes) {
    print_problem(fmt::format("{} is surely more than {}% slower", comparison.after, percent));
    return ExitStatus::over_limit;
  }
  if (answer == analyze::GateAnswer::cannot_tell) {
    const analyze::Change& whole = report.changes[comparison.first_change];
    print_problem(fmt::format(
        "cannot tell whether {} is more than {}% slower: the ratio is between {:.2f}x and "
        "{:.2f}x; {}",
        comparison.after, percent, *whole.ratio_low, *whole.ratio_high,
        advice_on_doubt(comparison)));
  }
  return ExitStatus::done;
}

// A gate that cannot be checked must not pass.
ExitStatus gate_memory(const analyze::Report& report, const analyze::Comparison& comparison,
                       double percent) {
  const analyze::Change& whole = report.changes[comparison.first_change];
  const analyze::Result& before = report.results[*whole.before_result];
  const analyze::Result& after = report.results[*whole.after_result];
  if (after.memory && after.memory->failure) {
    print_problem(fmt::format("{} ran out of memory", comparison.after));
    return ExitStatus::over_limit;
  }
  const analyze::Figure ratio = analyze::peak_ratio(before, after);
  if (!ratio) {
    const bool is_after = !after.memory || after.memory->lacks_earlier_tensors;
    print_problem(fmt::format(
        "the gate fails: {} does not know its whole peak of memory; measure it again, and in "
        "PyTorch with profile_memory=True or --memory",
        is_after ? comparison.after : comparison.before));
    return ExitStatus::failed;
  }
  if (*ratio <= 1 + percent / 100) return ExitStatus::done;
  print_problem(fmt::format("the peak of {} has grown from {} to {}, by more than {}%",
                            comparison.after, format_bytes(before.memory->peak_bytes),
                            format_bytes(after.memory->peak_bytes), percent));
  return ExitStatus::over_limit;
}

}  // namespace

ExitStatus apply_gate(const app::Compared& compared, std::optional<double> time_percent,
                      std::optional<double> memory_percent) {
  ExitStatus status = ExitStatus::done;
  for (const analyze::Gap& gap : compared.gaps) {
    print_problem(
        fmt::format("{}: {}", gap.is_loss ? "the gate fails" : "the gate is incomplete", gap.text));
    if (gap.is_loss) status = ExitStatus::failed;
  }
  const analyze::Report& report = compared.report;
  for (const analyze::Comparison& comparison : report.comparisons) {
    if (time_percent) status = std::max(status, gate_time(report, comparison, *time_percent));
    if (memory_percent) status = std::max(status, gate_memory(report, comparison, *memory_percent));
  }
  return status;
}

ExitStatus gate_contenders(const analyze::Report& report, double percent) {
  const double limit = 1 + percent / 100;
  ExitStatus status = ExitStatus::done;
  for (const analyze::Change& change : report.changes) {
    if (!change.is_whole_run) continue;
    const std::string& name = report.results[*change.after_result].context.contender_name();
    if (change.ratio_low > limit) {
      print_problem(fmt::format("{} is surely more than {}% slower", name, percent));
      status = ExitStatus::over_limit;
    } else if (change.ratio > limit) {
      print_problem(fmt::format(
          "cannot tell whether {} is more than {}% slower; a longer --time would", name, percent));
    }
  }
  return status;
}

ExitStatus gate_errors(const analyze::Report& report, double max_error) {
  ExitStatus status = ExitStatus::done;
  for (const analyze::Result& result : report.results) {
    const profile::Context& context = result.context;
    if (!context.interleaving || context.interleaving->place == 0) continue;
    const analyze::Figure error = context.divergence ? context.divergence->error : std::nullopt;
    if (error && *error <= max_error) continue;
    print_problem(error ? fmt::format("the error of {} is {:.1e}, over the limit of {:.1e}",
                                      context.contender_name(), *error, max_error)
                        : fmt::format("the outputs of {} cannot be compared with the first's",
                                      context.contender_name()));
    status = ExitStatus::over_limit;
  }
  return status;
}

}  // namespace layerprof::cli
