// A profile as nvprof prints it, so that what parses nvprof's output can parse ours.
//
// The layouts are those of nvprof 12.9, which tests/python/test_nvprof_layouts.py runs beside us.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "analyze/report.h"
#include "profile/profile.h"

namespace layerprof::report::nvprof {

// How times are scaled. The first four are units, in the order of their size.
enum class TimeUnit { ns, us, ms, s, by_column, by_value };

struct Layout {
  bool gpu = true;
  bool api = true;
  bool is_trace = false;  // A row for each call, not for each name.
  bool per_gpu = false;
  bool csv = false;
  TimeUnit unit = TimeUnit::by_value;
};

// "==1234==", or for a profile that was read from a file, "========".
std::string prefix_for(std::optional<int64_t> process);

std::string write_warnings(const analyze::Result& result, std::string_view prefix);

// The warnings, the tables and, unless it is CSV, our own remarks. `result` analyses `profile`.
// Throws Error for a trace, or a table for each GPU, of a profile that has only totals.
std::string write(const profile::Profile& profile, const analyze::Result& result,
                  const Layout& layout, std::string_view prefix);

}  // namespace layerprof::report::nvprof
