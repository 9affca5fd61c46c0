#include "cli/gate.h"

#include <fmt/format.h>

#include "analyze/compare/compare.h"
#include "cli/console.h"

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

}  // namespace

ExitStatus apply_gate(const app::Compared& compared, double percent) {
  ExitStatus status = ExitStatus::done;
  for (const analyze::Gap& gap : compared.gaps) {
    print_problem(
        fmt::format("{}: {}", gap.is_loss ? "the gate fails" : "the gate is incomplete", gap.text));
    if (gap.is_loss) status = ExitStatus::failed;
  }
  const analyze::Report& report = compared.report;
  for (const analyze::Comparison& comparison : report.comparisons) {
    const analyze::GateAnswer answer = analyze::is_slower_by(report, comparison, percent);
    if (answer == analyze::GateAnswer::yes) {
      print_problem(fmt::format("{} is surely more than {}% slower", comparison.after, percent));
      status = ExitStatus::slower;
    } else if (answer == analyze::GateAnswer::cannot_tell) {
      const analyze::Change& whole = report.changes[comparison.first_change];
      print_problem(fmt::format(
          "cannot tell whether {} is more than {}% slower: the ratio is between {:.2f}x and "
          "{:.2f}x; {}",
          comparison.after, percent, *whole.ratio_low, *whole.ratio_high,
          advice_on_doubt(comparison)));
    }
  }
  return status;
}

}  // namespace layerprof::cli
