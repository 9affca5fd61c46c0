#include "analyze/compare/compare.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "analyze/compare/line_up.h"
#include "analyze/relations.h"
#include "graph/graph.h"
#include "platform/error.h"
#include "platform/text.h"

namespace layerprof::analyze {
namespace {

// One process tells nothing of how the next would differ. With no repeats to measure that by, it is
// allowed for by these floors; docs/comparing.md gives their grounds.
constexpr double whole_run_floor = 0.10;
constexpr double row_floor = 0.15;
// A busy host slows every row alike, by up to this much, and a guest cannot see it happen.
constexpr double largest_drift = 1.5;
// Even with repeats, less than this is the luck of the memory layout.
constexpr double repeated_floor = 0.02;
// A row may double and be no news, if it is a sliver of the run.
constexpr double least_share = 0.005;

// Student's t for 95%, and for 99.8%: among dozens of rows, one in twenty would cry wolf.
double t_value(size_t degrees, bool is_one_of_many) {
  const double normal = is_one_of_many ? 3.09 : 1.96;
  const auto freedom = static_cast<double>(degrees);
  const double square = normal * normal;
  return normal * (1 + (square + 1) / (4 * freedom) +
                   (5 * square * square + 16 * square + 3) / (96 * freedom * freedom));
}

// In logarithms, so that half and double are equally far from no change.
struct Estimate {
  double mean = 0;
  std::optional<double> variance_between;  // Of that mean, from the spread between processes.
  double variance_within = 0;
};

// `levels` is how fast each repeat's machine ran, which is no property of any one row.
Estimate estimate(const Readings& readings, std::span<const double> levels) {
  measure::Moments logs;
  for (size_t index = 0; index < readings.ms.size(); ++index) {
    logs.add(std::log(std::max(readings.ms[index], 1e-9)) -
             (levels.size() == readings.ms.size() ? levels[index] : 0));
  }
  const auto count = static_cast<double>(logs.count());
  Estimate result{
      .mean = logs.mean(),
      .variance_within = readings.variance / std::exp(2 * logs.mean()) / (count * count)};
  if (logs.stddev()) result.variance_between = *logs.stddev() * *logs.stddev() / count;
  return result;
}

std::vector<double> levels_of(const Readings& whole) {
  const double mean = estimate(whole, {}).mean;
  std::vector<double> levels;
  levels.reserve(whole.ms.size());
  for (const double ms : whole.ms) levels.push_back(std::log(std::max(ms, 1e-9)) - mean);
  return levels;
}

class Judge {
 public:
  Judge(const LineUp& lined, bool has_same_settings)
      : lined_(lined),
        before_levels_(levels_of(lined.whole.before)),
        after_levels_(levels_of(lined.whole.after)) {
    whole_ = judge(lined.whole, true);
    // Other settings explain a change in every row better than a busy machine does.
    if (has_same_settings || has_repeats()) find_drift();
  }

  double drift() const { return std::exp(drift_); }

  std::vector<Change> changes() const {
    std::vector<Change> changes;
    changes.reserve(lined_.rows.size() + 1);
    for (const LinedUpRow& row : lined_.rows) changes.push_back(judge(row, false));
    std::ranges::stable_sort(changes, std::greater(), [this](const Change& change) {
      return std::pair(change.verdict != Verdict::same && matters(change), excess_ms(change));
    });
    changes.insert(changes.begin(), whole_);
    return changes;
  }

 private:
  bool has_repeats() const { return before_levels_.size() > 1 && after_levels_.size() > 1; }

  double excess_ms(const Change& change) const {
    return std::abs(change.after_ms.value_or(0) - drift() * change.before_ms.value_or(0));
  }

  bool matters(const Change& row) const {
    return excess_ms(row) >= least_share * *whole_.before_ms;
  }

  // The median of the rows' ratios, weighted by their time: what the machine did to them all. It
  // is never more than a machine could do, so that slowing every layer by more still shows.
  void find_drift() {
    std::vector<std::pair<double, double>> ratios;
    double total = 0;
    for (const LinedUpRow& row : lined_.rows) {
      if (row.before.ms.empty() || row.after.ms.empty()) continue;
      const double before = estimate(row.before, {}).mean;
      // The square root keeps one heavy layer from being its own yardstick.
      total +=
          ratios.emplace_back(estimate(row.after, {}).mean - before, std::exp(before / 2)).second;
    }
    constexpr size_t fewest_rows = 3;
    if (ratios.size() < fewest_rows) return;
    std::ranges::sort(ratios);
    auto middle = ratios.begin();
    for (double passed = middle->second; passed < total / 2 && middle + 1 != ratios.end();)
      passed += (++middle)->second;
    double alike = 0;
    for (const auto& [ratio, weight] : ratios) {
      if (std::abs(ratio - middle->first) < std::log1p(row_floor)) alike += weight;
    }
    const bool may_be_machine = !has_repeats() && alike >= 0.8 * total;
    const double limit =
        std::log(may_be_machine ? largest_drift : *whole_.ratio_high / *whole_.ratio);
    drift_ = std::clamp(middle->first, -limit, limit);
    if (!may_be_machine) return;

    // So only the rest of the whole run's change is sure.
    whole_.ratio_low = std::min(*whole_.ratio_low, *whole_.ratio_low / drift());
    whole_.ratio_high = std::max(*whole_.ratio_high, *whole_.ratio_high / drift());
    if (*whole_.ratio_low <= 1 && *whole_.ratio_high >= 1) whole_.verdict = Verdict::same;
  }

  Change judge(const LinedUpRow& row, bool is_whole) const {
    Change change{.path = row.name,
                  .is_whole_run = is_whole,
                  .merged = row.merged,
                  .before_kernel = row.before.kernel,
                  .after_kernel = row.after.kernel};
    const Estimate before =
        estimate(row.before, is_whole ? std::span<const double>() : before_levels_);
    const Estimate after =
        estimate(row.after, is_whole ? std::span<const double>() : after_levels_);
    const auto shown = [](const Readings& readings, const Estimate& estimated) -> Figure {
      if (readings.ms.empty()) return std::nullopt;
      return readings.ms.size() == 1 ? readings.ms.front() : std::exp(estimated.mean);
    };
    change.before_ms = shown(row.before, before);
    change.after_ms = shown(row.after, after);
    if (!change.before_ms || !change.after_ms) {
      change.verdict = change.before_ms ? Verdict::removed : Verdict::added;
      return change;
    }

    double margin = std::hypot(std::log1p(is_whole ? whole_run_floor : row_floor),
                               3 * std::sqrt(before.variance_within + after.variance_within));
    if (before.variance_between && after.variance_between) {
      const size_t degrees = row.before.ms.size() + row.after.ms.size() - 2;
      margin = std::max(std::log1p(repeated_floor),
                        t_value(degrees, !is_whole) *
                            std::sqrt(*before.variance_between + *after.variance_between));
    }
    const double log_ratio = after.mean - before.mean;
    change.ratio = std::exp(log_ratio);
    change.ratio_low = std::exp(log_ratio - margin);
    change.ratio_high = std::exp(log_ratio + margin);
    change.verdict = Verdict::same;
    if ((is_whole || matters(change)) && std::abs(log_ratio - drift_) > margin)
      change.verdict = log_ratio > drift_ ? Verdict::slower : Verdict::faster;
    return change;
  }

  const LineUp& lined_;
  std::vector<double> before_levels_;
  std::vector<double> after_levels_;
  Change whole_;
  double drift_ = 0;
};

// The results of a side that answer to `wanted`: from each repeat its only one, or its namesake.
std::vector<const Result*> matching(const ComparedSide& side, const Result& wanted,
                                    bool is_only_case) {
  std::vector<const Result*> found;
  for (const std::vector<Result>& repeat : side.repeats) {
    const auto match = std::ranges::find_if(repeat, [&](const Result& result) {
      return result.context.error.empty() && ((is_only_case && repeat.size() == 1) ||
                                              are_counterparts(result.context, wanted.context));
    });
    if (match != repeat.end()) found.push_back(&*match);
  }
  return found;
}

// These are easily left to differ by mistake, as between a model and its export.
void warn_of_unlike_loads(const profile::Context& before, profile::Context& after) {
  const auto shapes_of = [](const profile::Context& context) {
    std::vector<std::string> shapes;
    shapes.reserve(context.run_case.inputs.size());
    for (const auto& input : context.run_case.inputs)
      shapes.push_back(graph::format_shape(input.shape));
    std::ranges::sort(shapes);
    return fmt::format("{}", fmt::join(shapes, ", "));
  };
  if (!before.run_case.inputs.empty() && !after.run_case.inputs.empty() &&
      shapes_of(before) != shapes_of(after)) {
    after.warnings.push_back({profile::WarningKind::settings_differ,
                              fmt::format("Its inputs are {}, where those before were {}.",
                                          shapes_of(after), shapes_of(before))});
  }
  if (before.runtime.threads && after.runtime.threads &&
      before.runtime.threads != after.runtime.threads) {
    after.warnings.push_back(
        {profile::WarningKind::settings_differ,
         fmt::format("It had {}, where the one before had {}.",
                     counted(*after.runtime.threads, "thread"), *before.runtime.threads)});
  }
}

}  // namespace

Report compare(const ComparedSide& before, const ComparedSide& after) {
  Report report;
  const std::vector<Result>& cases = before.repeats.front();
  for (const Result& wanted : cases) {
    const std::vector<const Result*> old_results = matching(before, wanted, cases.size() == 1);
    const std::vector<const Result*> new_results = matching(after, wanted, cases.size() == 1);
    if (old_results.empty() || new_results.empty() || old_results.front() != &wanted) continue;
    const LineUp lined = line_up(old_results, new_results);
    const Judge judge(lined, has_same_settings(wanted.context, new_results.front()->context));
    const std::string variant = cases.size() > 1 ? " " + wanted.context.run_case.title : "";
    report.comparisons.push_back({.before = before.name + variant,
                                  .after = after.name + variant,
                                  .before_repeats = std::ssize(old_results),
                                  .after_repeats = std::ssize(new_results),
                                  .rows = lined.rows_are,
                                  .is_device_clock = lined.is_device_clock,
                                  .drift = judge.drift(),
                                  .first_change = report.changes.size(),
                                  .change_count = lined.rows.size() + 1});
    for (Change& change : judge.changes()) {
      change.before_result = static_cast<int>(report.results.size());
      change.after_result = *change.before_result + 1;
      report.changes.push_back(std::move(change));
    }
    report.results.emplace_back(*old_results.front()).relations = {.side = Side::before};
    report.results.emplace_back(*new_results.front()).relations = {.side = Side::after};
    warn_of_unlike_loads(wanted.context, report.results.back().context);
  }
  if (report.comparisons.empty()) {
    throw Error(
        fmt::format("{} and {} hold several results, and none for the same shape and back end; "
                    "measure both with the same flags",
                    before.name, after.name));
  }
  number_series(report.results);
  return report;
}

bool is_slower_by(const Report& report, double percent) {
  return std::ranges::any_of(report.comparisons, [&](const Comparison& comparison) {
    return report.changes[comparison.first_change].ratio_low > 1 + percent / 100;
  });
}

}  // namespace layerprof::analyze
