// The summaries: of everything, of each GPU, and of each NVTX range.
#include <fmt/format.h>

#include <cmath>
#include <map>
#include <utility>

#include "analyze/tables/call_totals.h"
#include "report/nvprof/parts.h"
#include "report/nvprof/table.h"
#include "report/terminal_text.h"

namespace layerprof::report::nvprof {
namespace {

using analyze::CallTotals;
using analyze::RangeKey;
using profile::Nanoseconds;
using profile::Profile;

// Text has the label on its first row only.
std::vector<Row> lay_out(const Profile& profile, const analyze::TotalsByName& totals,
                         std::string_view label, bool is_csv) {
  const auto time = [](std::optional<Nanoseconds> known) {
    return known ? Cell(static_cast<double>(*known)) : Cell();
  };
  std::vector<Row> rows;
  for (const profile::SummaryRow& row : totals.longest_first()) {
    Cell calls;
    if (row.calls) calls = static_cast<int64_t>(std::llround(*row.calls));
    rows.push_back({std::string(is_csv || rows.empty() ? label : ""), Percent{*row.percent},
                    time(row.total), calls, time(row.mean), time(row.min), time(row.max),
                    profile.strings[profile.sites[row.site].name]});
  }
  return rows;
}

void write_table(const Profile& profile, const CallTotals& summary, const Layout& layout,
                 std::string& out) {
  const auto rows_of = [&](const analyze::TotalsByName& totals, bool is_wanted,
                           std::string_view label) {
    return is_wanted ? lay_out(profile, totals, label, layout.csv) : std::vector<Row>();
  };
  const std::vector<Row> range =
      rows_of(summary.range, true, "Range:");  // It keeps its colon in CSV.
  const std::vector<Row> gpu =
      rows_of(summary.gpu, layout.gpu, layout.csv ? "GPU activities" : "GPU activities:");
  const std::vector<Row> api =
      rows_of(summary.api, layout.api, layout.csv ? "API calls" : "API calls:");

  TableWriter table({{"Type", 16},
                     {.heading = "Time(%)", .width = 7, .is_percent = true},
                     {"Time", 8, &time_scale},
                     {"Calls", 8},
                     {"Avg", 8, &time_scale},
                     {"Min", 8, &time_scale},
                     {"Max", 8, &time_scale},
                     {"Name", 4}},
                    layout, out);
  for (const Row& row : gpu.empty() && range.empty() ? api : gpu) table.choose_units_by(row);
  bool has_headings = false;
  const auto write_section = [&](const std::vector<Row>& rows, std::string_view if_empty) {
    if (rows.empty() && !if_empty.empty()) {
      out += fmt::format("{}{}.\n", if_empty, range.empty() ? "" : " in this range");
    }
    if (!rows.empty() && !std::exchange(has_headings, true)) table.write_headings();
    for (const Row& row : rows) table.write(row);
  };
  write_section(range, "");
  write_section(gpu, layout.gpu ? no_kernels : "");
  write_section(api, layout.api ? no_calls : "");
}

void write_per_gpu(const Profile& profile, Layout layout, std::string_view prefix,
                   std::string& out) {
  const std::map<int64_t, CallTotals> summaries = analyze::total_calls_by_gpu(profile);
  if (summaries.empty()) out += fmt::format("{}.\n", no_kernels);
  layout.gpu = true;
  layout.api = false;
  for (const auto& [gpu, summary] : summaries) {
    out +=
        fmt::format("\n{} Device \"{}\"\n", prefix, printable(describe_gpu(profile.context, gpu)));
    write_table(profile, summary, layout, out);
  }
}

void write_ranges(const Profile& profile, const Layout& layout, std::string_view prefix,
                  std::string& out) {
  const std::map<RangeKey, CallTotals> summaries = analyze::total_calls_by_range(profile);
  if (summaries.empty()) return;
  out += fmt::format("\n{} NVTX result:\n", prefix);
  const RangeKey* previous = nullptr;
  for (const auto& [key, summary] : summaries) {
    const auto& [thread, is_in_default_domain, domain, name] = key;
    const bool is_new_thread = previous == nullptr || previous->thread != thread;
    if (is_new_thread)
      out += fmt::format("{}   Thread \"{}\" (id = {})\n", prefix, unnamed, thread);
    if (is_new_thread || previous->domain != domain) {
      out += fmt::format("{}     Domain \"{}\"\n", prefix,
                         printable(is_in_default_domain ? unnamed : domain));
    }
    out += fmt::format("{}       Range \"{}\"\n", prefix, printable(name));
    write_table(profile, summary, layout, out);
    out += "\n";
    previous = &key;
  }
}

}  // namespace

void write_summary(const Profile& profile, const Layout& layout, std::string_view prefix,
                   std::string& out) {
  if (layout.per_gpu) return write_per_gpu(profile, layout, prefix, out);
  write_table(profile, analyze::total_calls(profile), layout, out);
  write_ranges(profile, layout, prefix, out);
}

}  // namespace layerprof::report::nvprof
