#include "report/figures.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "platform/text.h"

namespace layerprof::report {

TimeScale::TimeScale(double largest_ms, int digits) {
  if (largest_ms < 1) {
    unit_ = "µs";
    factor_ = 1000;
  } else if (largest_ms >= 10'000) {
    unit_ = "s";
    factor_ = 0.001;
  }
  *this = with_decimals_for(largest_ms, digits);
}

TimeScale TimeScale::with_decimals_for(double largest_ms, int digits) const {
  const auto whole_digits = static_cast<int>(std::log10(std::max(largest_ms * factor_, 1.0))) + 1;
  TimeScale scale = *this;
  scale.decimals_ = std::clamp(digits - whole_digits, 0, factor_ > 1 ? 1 : 3);
  return scale;
}

std::string TimeScale::operator()(analyze::Figure ms) const {
  return ms ? fmt::format("{:.{}f}", *ms * factor_, decimals_) : "";
}

std::string format_time(double ms) {
  const TimeScale scale(ms, 3);
  return scale(ms) + " " + scale.unit();
}

std::string format_percent(analyze::Figure fraction, int decimals) {
  if (!fraction || !std::isfinite(*fraction)) return "";
  return fmt::format("{:.{}f}%", 100 * *fraction, decimals);
}

std::string format_calls(analyze::Figure calls) {
  if (!calls) return "";
  return fmt::format("{:.{}f}", *calls, std::abs(*calls - std::round(*calls)) < 0.05 ? 0 : 1);
}

std::string format_bar(double fraction) {
  constexpr int longest = 6;
  constexpr std::array<std::string_view, 8> eighths = {"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"};
  if (!(fraction > 0)) return "";
  const auto length = static_cast<size_t>(std::lround(std::min(fraction, 1.0) * longest * 8));
  std::string bar;
  for (size_t block = 0; block < length / 8; ++block) bar += "█";
  return bar += eighths[length % 8];
}

void add_throughput_columns(std::vector<Column>& columns) {
  for (const char* heading : {"FLOP", "Bytes", "GFLOP/s", "Roof"}) columns.push_back({heading});
}

void add_throughput_cells(const analyze::Throughput& throughput, std::vector<std::string>& cells) {
  for (const analyze::Figure& amount : {throughput.flops, throughput.bytes}) {
    cells.push_back(amount.value_or(0) > 0 ? format_quantity(*amount) : "");
  }
  const analyze::Figure rate = throughput.gflops_per_s;
  cells.push_back(rate ? fmt::format("{:.{}f}", *rate, *rate < 9.95 ? 1 : 0) : "");
  cells.push_back(format_percent(throughput.roofline, 0));
}

}  // namespace layerprof::report
