#include "report/nvprof/figures.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace layerprof::report::nvprof {
namespace {

constexpr std::string_view time_units[] = {"ns", "us", "ms", "s"};
constexpr std::string_view size_units[] = {"B", "KB", "MB", "GB"};
constexpr std::string_view rate_units[] = {"B/s", "KB/s", "MB/s", "GB/s"};
constexpr int most_decimals = 6;

bool is_written_whole(const Scale& scale, double value, size_t unit) {
  return scale.is_whole && unit == 0 && value < 1000;
}

// Rounds a half up, where printf would round to the even digit.
double round_to(double number, int decimals) {
  const double factor = std::pow(10, decimals);
  return std::round(number * factor) / factor;
}

// With as many decimals as fit in `room`. A wider column changes to an exponent later.
std::string fit(double number, int room, int column_width) {
  if (number >= std::pow(10, column_width / 2 - 1) || (number > 0 && number < 0.01)) {
    const int decimals = std::max(room - 6, 0);
    const double power = std::pow(10, std::floor(std::log10(number)));
    return fmt::format("{:.{}e}", round_to(number / power, decimals) * power, decimals);
  }
  for (int decimals = std::min(room - 2, most_decimals);; --decimals) {
    std::string text = fmt::format("{:.{}f}", round_to(number, decimals), decimals);
    if (std::ssize(text) <= room || decimals == 0) return text;
  }
}

}  // namespace

const Scale time_scale{time_units};
const Scale size_scale{size_units, 1024};
const Scale rate_scale{rate_units, 1024, false};

size_t Scale::unit_for(double value) const {
  size_t unit = 0;
  for (; unit + 1 < units.size() && value >= 1000; ++unit) value /= step;
  return unit;
}

double Scale::in_unit(double value, size_t unit) const {
  return value * (1 / std::pow(step, static_cast<double>(unit)));
}

std::string format_with_unit(const Scale& scale, double value, int width) {
  const size_t unit = scale.unit_for(value);
  const std::string_view name = scale.units[unit];
  if (is_written_whole(scale, value, unit)) return fmt::format("{:.0f}{}", value, name);
  const int room = width - static_cast<int>(name.size());
  return fit(scale.in_unit(value, unit), room, width).append(name);
}

std::string format_in_unit(const Scale& scale, double value, size_t unit, int width) {
  if (is_written_whole(scale, value, unit)) return fmt::format("{:.0f}", value);
  return fit(scale.in_unit(value, unit), width, width);
}

std::string format_for_csv(const Scale& scale, double value, size_t unit) {
  return fmt::format("{:.{}f}", scale.in_unit(value, unit),
                     is_written_whole(scale, value, unit) ? 0 : most_decimals);
}

}  // namespace layerprof::report::nvprof
