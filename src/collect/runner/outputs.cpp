#include "collect/runner/outputs.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <tuple>

namespace layerprof::collect {

double relative_error(const Output& actual, const Output& expected) {
  if (actual.shape != expected.shape) return INFINITY;
  const size_t count =
      std::accumulate(expected.shape.begin(), expected.shape.end(), size_t{1}, std::multiplies());
  double largest = 0;
  double worst = 0;
  for (size_t index = 0; index < count; ++index) {
    const double ours = actual.element(index);
    const double theirs = expected.element(index);
    if (std::isfinite(ours) && std::isfinite(theirs)) {
      largest = std::max(largest, std::abs(theirs));
      worst = std::max(worst, std::abs(ours - theirs));
    } else if (std::isfinite(ours) || std::isfinite(theirs)) {
      return INFINITY;
    }
  }
  return worst == 0 ? 0 : worst / largest;
}

void check_outputs(const Outputs& actual, const Outputs& expected, const Tolerance& tolerance,
                   profile::Context& context) {
  std::optional<double> worst;
  std::string worst_name;
  for (const auto& [name, values] : expected) {
    const auto found = actual.find(name);
    const double error = found == actual.end() ? INFINITY : relative_error(found->second, values);
    if (error > worst) std::tie(worst, worst_name) = std::tie(error, name);
  }
  if (!worst) return;
  if (std::isfinite(*worst)) context.interleaving->output_error = worst;
  if (*worst <= tolerance.relative_error) return;
  context.warnings.push_back(
      {profile::WarningKind::outputs_differ,
       fmt::format("Output '{}' differs from the first back end's {}. The model may amplify "
                   "rounding, or draw random numbers; check it on real data, with --input, before "
                   "relying on this back end.{}{}",
                   worst_name,
                   std::isfinite(*worst) ? fmt::format("by {:.1e} of its largest value", *worst)
                                         : "in its shape, or in where it is finite",
                   tolerance.known_cause.empty() ? "" : " ", tolerance.known_cause)});
}

}  // namespace layerprof::collect
