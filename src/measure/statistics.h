// Statistics of repeated timings. Nothing here reads a clock.
#pragma once

#include <optional>
#include <span>
#include <vector>

namespace layerprof::measure {

// Mean and spread of a stream of values, in constant memory (Welford's method).
class Moments {
 public:
  void add(double value);

  size_t count() const { return count_; }
  double mean() const { return mean_; }
  // The sample standard deviation; one value has none.
  std::optional<double> stddev() const;

 private:
  size_t count_ = 0;
  double mean_ = 0;
  double squared_deviations_ = 0;
};

// `values` must not be empty.
double median(std::span<const double> values);

// Which timings lie so far above the rest that something else must have interfered. Interference
// only ever adds time, so a fast run is never marked, and always fewer than half of the runs are.
std::vector<bool> find_disturbed(std::span<const double> timings);

struct Summary {
  double median = 0;
  double mean = 0;
  std::optional<double> stddev;
  size_t kept = 0;
  size_t dropped = 0;

  // The standard error of the mean, as a share of it.
  std::optional<double> relative_error() const;
};

// Describes the timings that were not disturbed. `timings` must not be empty.
Summary summarize(std::span<const double> timings);

// A ratio with its 95% confidence interval, which one pair of timings does not give.
struct Ratio {
  double value = 1;
  std::optional<double> low;
  std::optional<double> high;
};

// The ratio of two series of positive timings whose i-th members were taken side by side. Drift
// that hits both members of a pair cancels, and disturbed pairs do not pull on the result.
Ratio paired_ratio(std::span<const double> numerators, std::span<const double> denominators);

}  // namespace layerprof::measure
