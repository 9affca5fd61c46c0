#include "measure/statistics.h"

#include <algorithm>
#include <cassert>
#include <cmath>

namespace layerprof::measure {

void Moments::add(double value) {
  ++count_;
  const double step = value - mean_;
  mean_ += step / static_cast<double>(count_);
  squared_deviations_ += step * (value - mean_);
}

std::optional<double> Moments::stddev() const {
  if (count_ < 2) return std::nullopt;
  return std::sqrt(squared_deviations_ / static_cast<double>(count_ - 1));
}

double median(std::span<const double> values) {
  assert(!values.empty());
  std::vector<double> copy(values.begin(), values.end());
  const auto middle = copy.begin() + std::ssize(copy) / 2;
  std::ranges::nth_element(copy, middle);
  if (copy.size() % 2 == 1) return *middle;
  return (*middle + *std::max_element(copy.begin(), middle)) / 2;
}

std::vector<bool> find_disturbed(std::span<const double> timings) {
  // With fewer runs, an outlier cannot be told from the rest.
  constexpr size_t fewest_runs = 5;
  // Five deviations of a normal distribution, in median absolute deviations.
  constexpr double deviations = 5 * 1.4826;
  // On a very steady machine five deviations can be under 1%, which is no disturbance.
  constexpr double least_excess = 0.10;

  std::vector<bool> disturbed(timings.size(), false);
  if (timings.size() < fewest_runs) return disturbed;
  const double centre = median(timings);
  std::vector<double> distances;
  distances.reserve(timings.size());
  for (const double timing : timings) distances.push_back(std::abs(timing - centre));
  const double limit = centre + std::max(deviations * median(distances), least_excess * centre);
  for (size_t index = 0; index < timings.size(); ++index) disturbed[index] = timings[index] > limit;
  return disturbed;
}

std::optional<double> Summary::relative_error() const {
  if (!stddev || mean <= 0) return std::nullopt;
  return *stddev / mean / std::sqrt(static_cast<double>(kept));
}

Summary summarize(std::span<const double> timings) {
  const std::vector<bool> disturbed = find_disturbed(timings);
  std::vector<double> kept;
  Moments moments;
  for (size_t index = 0; index < timings.size(); ++index) {
    if (disturbed[index]) continue;
    kept.push_back(timings[index]);
    moments.add(timings[index]);
  }
  return {.median = median(kept),
          .mean = moments.mean(),
          .stddev = moments.stddev(),
          .kept = kept.size(),
          .dropped = timings.size() - kept.size()};
}

Ratio paired_ratio(std::span<const double> numerators, std::span<const double> denominators) {
  assert(!numerators.empty() && numerators.size() == denominators.size());
  std::vector<double> ratios;
  ratios.reserve(numerators.size());
  for (size_t index = 0; index < numerators.size(); ++index) {
    ratios.push_back(numerators[index] / denominators[index]);
  }
  std::ranges::sort(ratios);
  Ratio ratio{.value = median(ratios)};
  if (ratios.size() < 2) return ratio;

  // The sign test's interval for a median, which assumes nothing about the distribution. Under six
  // pairs it is the whole range, and covers less than 95%.
  const auto count = static_cast<double>(ratios.size());
  const double rank = std::round((count - 1.96 * std::sqrt(count)) / 2);
  const size_t outside = rank < 1 ? 0 : static_cast<size_t>(rank) - 1;
  ratio.low = ratios[outside];
  ratio.high = ratios[ratios.size() - 1 - outside];
  return ratio;
}

}  // namespace layerprof::measure
