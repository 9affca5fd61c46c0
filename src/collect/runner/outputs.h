// Whether two back ends computed the same thing.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "profile/context.h"

namespace layerprof::collect {

// A tensor of numbers, in whatever type and memory its back end keeps it.
struct Output {
  profile::Shape shape;
  std::function<double(size_t index)> element;  // In row-major order.
};

using Outputs = std::map<std::string, Output>;

struct Tolerance {
  double relative_error = 1e-4;
  // A sentence for the warning, if the back end is known to give inexact results on this model.
  std::string known_cause;
};

// The largest difference, as a share of the largest expected value. It is infinite if the shapes
// differ, or only one side has a NaN or an infinity somewhere.
double relative_error(const Output& actual, const Output& expected);

// Stores the worst output's error in `context.interleaving`, and warns if it is over the tolerance.
void check_outputs(const Outputs& actual, const Outputs& expected, const Tolerance& tolerance,
                   profile::Context& context);

}  // namespace layerprof::collect
