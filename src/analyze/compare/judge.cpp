// Times and ratios are logarithms here, so that half and double are equally far from no change.
#include "analyze/compare/judge.h"

#include <algorithm>
#include <cmath>

namespace layerprof::analyze {
namespace {

// One process does not show how the next would differ. With no repeats to measure that by, the
// margin of a ratio is at least this.
constexpr double least_whole_run_margin = 0.10;
constexpr double least_row_margin = 0.15;
// Even with repeats, a smaller change than this can be the luck of the memory layout.
constexpr double least_repeated_margin = 0.02;
// A busy host can slow every row of a virtual machine alike, by up to this much.
constexpr double largest_unseen_drift = 1.5;
// A row's change is of no interest if it is a smaller share of the run than this.
constexpr double least_share = 0.005;

// Student's t for 95%, or for 99.8%: among dozens of rows, 95% would give false alarms.
double t_value(size_t degrees, bool is_one_of_many) {
  const double normal = is_one_of_many ? 3.09 : 1.96;
  const auto freedom = static_cast<double>(degrees);
  const double square = normal * normal;
  return normal * (1 + (square + 1) / (4 * freedom) +
                   (5 * square * square + 16 * square + 3) / (96 * freedom * freedom));
}

double log_time(double ms) { return std::log(std::max(ms, 1e-9)); }

struct Estimate {
  double mean = 0;
  std::optional<double> variance_between;  // Of that mean, from the spread between processes.
  double variance_within = 0;
};

// `levels` says how slow each repeat was as a whole, and is taken out.
Estimate estimate(const Readings& readings, std::span<const double> levels = {}) {
  measure::Moments logs;
  for (size_t index = 0; index < readings.ms.size(); ++index) {
    logs.add(log_time(readings.ms[index]) -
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
  const double mean = estimate(whole).mean;
  std::vector<double> levels;
  levels.reserve(whole.ms.size());
  for (const double ms : whole.ms) levels.push_back(log_time(ms) - mean);
  return levels;
}

// A row's times and ratio, with no verdict yet unless one side lacks the row.
struct Difference {
  Change change;
  double ratio = 0;
  double margin = 0;
};

// The median of the rows' ratios.
struct CommonRatio {
  double value = 0;
  bool is_shared_by_most = false;
};

std::optional<CommonRatio> find_common_ratio(const std::vector<LinedUpRow>& rows) {
  std::vector<std::pair<double, double>> ratios;  // Each with its weight.
  double total = 0;
  for (const LinedUpRow& row : rows) {
    if (row.before.ms.empty() || row.after.ms.empty()) continue;
    const double before = estimate(row.before).mean;
    // The weight is the square root of the time, so that one heavy layer cannot decide alone.
    ratios.emplace_back(estimate(row.after).mean - before, std::exp(before / 2));
    total += ratios.back().second;
  }
  constexpr size_t fewest_rows = 3;
  if (ratios.size() < fewest_rows) return std::nullopt;
  std::ranges::sort(ratios);
  auto middle = ratios.begin();
  for (double passed = middle->second; passed < total / 2 && middle + 1 != ratios.end();) {
    passed += (++middle)->second;
  }
  double alike = 0;
  for (const auto& [ratio, weight] : ratios) {
    if (std::abs(ratio - middle->first) < std::log1p(least_row_margin)) alike += weight;
  }
  return CommonRatio{middle->first, alike >= 0.8 * total};
}

class Judge {
 public:
  Judge(const LineUp& lined, const std::optional<MachineChange>& machine, bool has_same_settings)
      : lined_(lined),
        machine_(machine.value_or(MachineChange())),
        before_levels_(levels_of(lined.whole.before)),
        after_levels_(levels_of(lined.whole.after)),
        whole_(measure_row(lined.whole, true)) {
    const std::optional<CommonRatio> common = find_common_ratio(lined.rows);
    const bool has_repeats = before_levels_.size() > 1 && after_levels_.size() > 1;
    // Other settings explain a change in every row better than chance does.
    const double by_chance = common && (has_same_settings || has_repeats) ? whole_.margin : 0;
    const double ratio = common ? common->value : whole_.ratio;
    if (machine) {
      machine_drift_ = std::clamp(ratio, machine_.least_effect, machine_.most_effect);
      drift_ =
          std::clamp(ratio, machine_.least_effect - by_chance, machine_.most_effect + by_chance);
    } else if (common && common->is_shared_by_most && has_same_settings && !has_repeats) {
      // With no reference loop, a change in every row alike may always have been the machine's.
      const double limit = std::log(largest_unseen_drift);
      drift_ = std::clamp(ratio, -limit, limit);
      machine_.least_effect = std::min(drift_, 0.0);
      machine_.most_effect = std::max(drift_, 0.0);
    } else {
      drift_ = std::clamp(ratio, -by_chance, by_chance);
    }
  }

  Judgement judge_all() const {
    std::vector<Change> changes = judge_rows(lined_.rows);
    changes.insert(changes.begin(), judge_whole_run());
    return {std::move(changes), std::exp(drift_), judge_rows(lined_.groups)};
  }

 private:
  std::vector<Change> judge_rows(const std::vector<LinedUpRow>& rows) const {
    std::vector<Change> changes;
    changes.reserve(rows.size() + 1);
    for (const LinedUpRow& row : rows) changes.push_back(judge_row(row));
    std::ranges::stable_sort(changes, std::greater(), [this](const Change& change) {
      return std::pair(change.verdict != Verdict::same && matters(change), excess_ms(change));
    });
    return changes;
  }

  double excess_ms(const Change& change) const {
    return std::abs(change.after_ms.value_or(0) - std::exp(drift_) * change.before_ms.value_or(0));
  }

  bool matters(const Change& row) const {
    return excess_ms(row) >= least_share * *whole_.change.before_ms;
  }

  Difference measure_row(const LinedUpRow& row, bool is_whole) const {
    Difference difference{.change = {.path = row.name,
                                     .is_whole_run = is_whole,
                                     .merged = row.merged,
                                     .before_kernel = row.before.kernel,
                                     .after_kernel = row.after.kernel}};
    Change& change = difference.change;
    const Estimate before = is_whole ? estimate(row.before) : estimate(row.before, before_levels_);
    const Estimate after = is_whole ? estimate(row.after) : estimate(row.after, after_levels_);
    const auto shown = [](const Readings& readings, const Estimate& estimated) -> Figure {
      if (readings.ms.empty()) return std::nullopt;
      return readings.ms.size() == 1 ? readings.ms.front() : std::exp(estimated.mean);
    };
    change.before_ms = shown(row.before, before);
    change.after_ms = shown(row.after, after);
    if (!change.before_ms || !change.after_ms) {
      change.verdict = change.before_ms ? Verdict::removed : Verdict::added;
      return difference;
    }

    if (before.variance_between && after.variance_between) {
      const size_t degrees = row.before.ms.size() + row.after.ms.size() - 2;
      difference.margin =
          std::max(std::log1p(least_repeated_margin),
                   t_value(degrees, !is_whole) *
                       std::sqrt(*before.variance_between + *after.variance_between));
    } else {
      difference.margin =
          std::hypot(std::log1p(is_whole ? least_whole_run_margin : least_row_margin),
                     3 * std::sqrt(before.variance_within + after.variance_within),
                     is_whole ? machine_.whole_run_doubt : machine_.row_doubt);
    }
    difference.ratio = after.mean - before.mean;
    change.ratio = std::exp(difference.ratio);
    change.ratio_low = std::exp(difference.ratio - difference.margin);
    change.ratio_high = std::exp(difference.ratio + difference.margin);
    return difference;
  }

  // Its interval is that of the model's own change, so it allows for the machine's.
  Change judge_whole_run() const {
    Change change = whole_.change;
    *change.ratio_low /= std::exp(machine_.most_effect);
    *change.ratio_high /= std::exp(machine_.least_effect);
    change.verdict = Verdict::same;
    if (*change.ratio_low > 1) change.verdict = Verdict::slower;
    if (*change.ratio_high < 1) change.verdict = Verdict::faster;
    return change;
  }

  Change judge_row(const LinedUpRow& row) const {
    auto [change, ratio, margin] = measure_row(row, false);
    if (change.verdict) return change;
    // Rows feel a change of machine unequally: one not at all, and another half as much again.
    const double unfelt = drift_ - machine_drift_;
    const double wide_margin = std::hypot(margin, machine_drift_ / 2);
    const double highest = machine_drift_ > 0 ? drift_ + wide_margin : unfelt + margin;
    const double lowest = machine_drift_ < 0 ? drift_ - wide_margin : unfelt - margin;
    change.verdict = Verdict::same;
    if (!matters(change)) return change;
    if (ratio > highest + std::log(row.most_fusion_ratio)) change.verdict = Verdict::slower;
    if (ratio < lowest + std::log(row.least_fusion_ratio)) change.verdict = Verdict::faster;
    return change;
  }

  const LineUp& lined_;
  MachineChange machine_;
  std::vector<double> before_levels_;
  std::vector<double> after_levels_;
  Difference whole_;
  double drift_ = 0;          // The ratio that is common to the rows, and counts against none.
  double machine_drift_ = 0;  // The part of that which the reference loop explains.
};

}  // namespace

Judgement judge(const LineUp& lined, const std::optional<MachineChange>& machine,
                bool has_same_settings) {
  return Judge(lined, machine, has_same_settings).judge_all();
}

}  // namespace layerprof::analyze
