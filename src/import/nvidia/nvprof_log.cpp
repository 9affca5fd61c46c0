#include "import/nvidia/nvprof_log.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <utility>

#include "import/builders/trace_losses.h"
#include "import/nvidia/gpu_names.h"
#include "import/text/grid.h"
#include "platform/text.h"

namespace layerprof::import {
namespace {

// The 123 of "==123== ...", or 0.
int64_t process_in(std::string_view line) { return number_after(line, "==").value_or(0); }

// "==123== Warning: 4096 records have invalid timestamps due to insufficient device buffer space."
int64_t lost_records_in(std::string_view line) {
  if (!contains(line, "records have invalid") && !contains(line, "records were dropped")) return 0;
  return std::clamp<int64_t>(number_after(line, "Warning:").value_or(1), 1, INT32_MAX);
}

// A row of the table of managed memory, whether printed or CSV.
struct Migrations {
  std::string count;
  std::string total_time;
  std::string name;
};

std::optional<Migrations> split_migrations(std::string_view line) {
  // The columns are the device (in CSV), the count, four sizes, the time and the name.
  if (const Cells cells = split_row(line, ','); cells.size() == 7 || cells.size() == 8) {
    return Migrations{cells[1], cells[6], cells.size() == 8 ? cells[7] : ""};
  }
  const std::vector<std::string_view> words = words_of(line);
  if (words.size() == 5) return Migrations{.total_time = std::string(words[4])};  // The units.
  if (words.size() < 7) return std::nullopt;
  return Migrations{std::string(words[0]), std::string(words[5]),
                    std::string(from_word_to_word(words[6], words.back()))};
}

}  // namespace

std::vector<NvprofProcess> split_nvprof_log(Input& input) {
  enum class Section : uint8_t { tables, unified_memory, ranges } section = Section::tables;
  std::vector<NvprofProcess> processes(1);
  std::map<int64_t, int64_t> lost_records;  // By process. The warnings come before the tables.
  for (const Line& line : input.text().lines) {
    if (contains(line.text, "Profiling result:")) {
      input.limits().count(profile::ReadLimits::rows);
      processes.push_back({.lost_records = std::exchange(lost_records[process_in(line.text)], 0)});
      section = Section::tables;
    } else if (contains(line.text, "== NVTX result:")) {
      section = Section::ranges;
    } else if (contains(line.text, "Unified Memory profiling result")) {
      section = Section::unified_memory;
    } else if (const int64_t count = lost_records_in(line.text); count > 0) {
      lost_records[process_in(line.text)] += count;
    } else if (section != Section::ranges) {
      // Old versions print the API's table last.
      if (contains(line.text, "== API calls:")) section = Section::tables;
      NvprofProcess& process = processes.back();
      (section == Section::tables ? process.tables : process.unified_memory).push_back(line);
      if (contains(line.text, "No kernels were profiled")) process.has_no_kernels = true;
    }
  }
  for (const auto& [process, count] : lost_records) processes.back().lost_records += count;
  return processes;
}

bool is_nvprof_summary_heading(std::string_view line) {
  constexpr std::string_view headings[] = {"Time(%)", "Time", "Calls", "Avg", "Min", "Max", "Name"};
  line = trim(line);
  if (line.starts_with("Type")) line = trim(line.substr(4));
  return line.starts_with(headings[0]) && std::ranges::equal(words_of(line), headings);
}

void add_unified_memory(const NvprofProcess& process, SummaryBuilder& builder) {
  // A page fault is time inside a kernel. A transfer between two GPUs is listed under both.
  static const std::map<std::string, std::string_view> directions = {
      {"host to device", "HtoD"},    {"device to host", "DtoH"},
      {"device to device", "DtoD"},  {"transfers to device", "DtoD"},
      {"transfers from device", ""}, {"gpu page fault groups", ""}};
  std::optional<int> unit;
  for (const Line& line : process.unified_memory) {
    const std::optional<Migrations> row = split_migrations(line.text);
    if (row && row->name.empty() && unit_digits(row->total_time)) {
      unit = unit_digits(row->total_time);
    }
    const std::optional<double> count = row ? parse_whole_count(row->count) : std::nullopt;
    if (!count || is_unknown(row->total_time)) continue;
    const auto direction = directions.find(to_lower(row->name));
    const std::optional<profile::Nanoseconds> time = parse_printed_time(row->total_time, unit);
    if (direction == directions.end()) {
      if (time) builder.unread().add(row->name);
    } else if (!time) {
      builder.skip(line);
    } else if (!direction->second.empty()) {
      builder.add(profile::SiteKind::memcpy, migration_name(direction->second),
                  {.calls = count, .total = time});
    }
  }
}

void report_nvprof_losses(const NvprofProcess& process, profile::Profile& profile) {
  if (process.lost_records > 0) {
    profile.context.lost["dropped_records"] += process.lost_records;
    profile.context.warnings.push_back(
        {profile::WarningKind::events_lost,
         fmt::format("nvprof says that it lost {}, so these times are too low. Record again with "
                     "a larger --device-buffer-size.",
                     counted(process.lost_records, "record"))});
  }
  if (process.has_no_kernels) report_launches_in_table(profile);
}

}  // namespace layerprof::import
