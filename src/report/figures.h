// Numbers as people read them. An unknown figure is an empty text.
#pragma once

#include <string>
#include <vector>

#include "analyze/report.h"
#include "report/table.h"

namespace layerprof::report {

// One unit and one number of decimals for a whole table, so that its figures line up.
class TimeScale {
 public:
  // Gives `largest_ms` about `digits` significant digits.
  explicit TimeScale(double largest_ms, int digits = 4);

  // The same unit, for other figures.
  TimeScale with_decimals_for(double largest_ms, int digits = 4) const;

  const std::string& unit() const { return unit_; }
  std::string operator()(analyze::Figure ms) const;

 private:
  std::string unit_ = "ms";
  double factor_ = 1;
  int decimals_ = 0;
};

// "27.5 ms", "840 µs".
std::string format_time(double ms);
std::string format_percent(analyze::Figure fraction, int decimals);
std::string format_calls(analyze::Figure calls);
// A bar whose length is `fraction` of the longest.
std::string format_bar(double fraction);

// The columns that say how much work a row did and how fast, and their cells.
void add_throughput_columns(std::vector<Column>& columns);
void add_throughput_cells(const analyze::Throughput& throughput, std::vector<std::string>& cells);

}  // namespace layerprof::report
