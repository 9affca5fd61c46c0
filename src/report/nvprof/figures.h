// Numbers as nvprof writes them.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace layerprof::report::nvprof {

// A kind of quantity, and the units that it may be written in. Values are given in the first unit.
struct Scale {
  std::span<const std::string_view> units;
  double step = 1000;
  bool is_whole = true;  // A value in the first unit is an integer.

  // The index of the first unit in which the value is under a thousand.
  size_t unit_for(double value) const;
  double in_unit(double value, size_t unit) const;
};

extern const Scale time_scale;
extern const Scale size_scale;
extern const Scale rate_scale;

// "51.110us", in at most `width` characters.
std::string format_with_unit(const Scale& scale, double value, int width);

// For a column whose unit stands above it: "51.11000", "3.01e-03".
std::string format_in_unit(const Scale& scale, double value, size_t unit, int width);

// "51.110000"
std::string format_for_csv(const Scale& scale, double value, size_t unit);

}  // namespace layerprof::report::nvprof
