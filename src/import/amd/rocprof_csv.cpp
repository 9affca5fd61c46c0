// The traces that rocprof, rocprofv2 and rocprofv3 write as CSV. rocprofv3 has a file for each kind
// of record. Joined into one file, they give one timeline.
#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "import/amd/rocprof_names.h"
#include "import/amd/rocprof_trace.h"
#include "import/text/grid.h"
#include "platform/error.h"
#include "platform/text.h"

namespace layerprof::import {
namespace {

using profile::Nanoseconds;
using profile::SiteKind;

Column start_column(const Grid& grid) { return grid.column({"start timestamp", "beginns"}); }
Column end_column(const Grid& grid) { return grid.column({"end timestamp", "endns"}); }
Column name_column(const Grid& grid) {
  return grid.column({"kernel name", "function", "direction", "operation"});
}

bool is_trace(const Grid& grid, const Cells&) {
  return start_column(grid) && end_column(grid) && name_column(grid);
}

// The other tables of a recording end the one before them, and have no times of their own.
bool is_any_table(const Grid& grid, const Cells& first_row) {
  return is_trace(grid, first_row) || grid.column({"totaldurationns"}) ||
         grid.column({"agent type"});
}

GridKind tables_that_pass(bool (*test)(const Grid&, const Cells&)) {
  return {.has_headings = test,
          .keywords = {"timestamp", "beginns", "begin ns", "begin_ns", "durationns", "agent_type"},
          .joins_pages = false,
          .keeps_totals = false};
}

// The number in "7", "Agent 2" or "GPU 0".
std::optional<int64_t> number_in(std::string_view cell) {
  if (const auto plain = parse_number<int64_t>(cell)) return plain;
  const size_t first_digit = std::min(cell.find_first_of("0123456789"), cell.size());
  const std::optional<double> number = parse_whole_count(cell.substr(first_digit));
  return number ? std::optional(static_cast<int64_t>(*number)) : std::nullopt;
}

// Nanoseconds since the machine started. They are too large for parse_time().
std::optional<Nanoseconds> parse_stamp(std::string_view cell) {
  if (const auto plain = parse_number<int64_t>(cell)) return plain;
  const bool has_comma = mark_shown_by(cell) == DecimalMark::comma;
  std::string number(cell);
  std::erase_if(number,
                [&](char symbol) { return contains(has_comma ? ". '_" : ", '_", {&symbol, 1}); });
  std::ranges::replace(number, ',', '.');
  return scale_decimal(number, 0);
}

// A spreadsheet shows so large a number as "8.80123E+14", and saves only the digits that it shows.
void refuse_rounded_stamps(const Input& input, const Grid& grid) {
  constexpr Nanoseconds coarsest_step = 1000;
  constexpr size_t enough_digits = 13;
  const GridRow* rounded = nullptr;
  const size_t starts = *start_column(grid);
  for (const GridRow& row : grid.rows) {
    const std::optional<Nanoseconds> stamp = parse_stamp(row.cells[starts]);
    if (!stamp || row.cells[starts].find_first_of("eE") == std::string::npos) continue;
    if (*stamp % coarsest_step != 0 || row.cells[starts].find_first_of("eE") > enough_digits)
      return;
    if (rounded == nullptr) rounded = &row;
  }
  if (rounded == nullptr) return;
  throw Error(fmt::format(
      "{}, line {}: '{}' is a time stamp that a spreadsheet has rounded; give the file as rocprof "
      "wrote it",
      input.name(), rounded->line->number, rounded->cells[starts]));
}

struct Columns {
  explicit Columns(const Grid& grid)
      : start(start_column(grid)),
        end(end_column(grid)),
        name(name_column(grid)),
        kernel(grid.column({"kernel name"})),
        domain(grid.column({"kind", "domain"})),
        process(grid.column({"process id", "pid"})),
        thread(grid.column({"thread id", "tid"})),
        queue(grid.column({"queue id", "queue-id"})),
        stream(grid.column({"stream id"})),
        device(grid.column({"agent id", "gpu id", "gpu-id", "source agent id"})),
        destination(grid.column({"destination agent id"})),
        correlation(grid.column({"correlation id"})),
        counter(grid.column({"counter name"})) {}

  Column start, end, name, kernel, domain, process, thread, queue, stream, device, destination,
      correlation, counter;
};

class CsvReader {
 public:
  explicit CsvReader(Input& input) : input_(input), trace_(input) {}

  Profiles read() && {
    std::vector<Grid> grids =
        find_grids(input_, input_.text().lines, tables_that_pass(is_any_table));
    std::erase_if(grids, [](const Grid& grid) { return !is_trace(grid, {}); });
    // Only the tables of calls say which process a thread is in.
    std::ranges::stable_partition(
        grids, [](const Grid& grid) { return grid.column({"function"}).has_value(); });
    has_counters_ = std::ranges::any_of(
        grids, [](const Grid& grid) { return Columns(grid).counter.has_value(); });
    for (const Grid& grid : grids) {
      refuse_rounded_stamps(input_, grid);
      const Columns columns(grid);
      for (const GridRow& row : grid.rows) read_row(row, columns);
      if (!grid.broken_rows.empty()) trace_.add_damaged(std::ssize(grid.broken_rows));
      trace_.unread().add("a table with other headings", std::ssize(grid.other_rows));
    }
    return std::move(trace_).finish();
  }

 private:
  void read_row(const GridRow& row, const Columns& columns) {
    const auto number = [&row](Column column) { return number_in(row.cell(column)).value_or(0); };
    const std::string_view name = row.cell(columns.name);
    const std::optional<Nanoseconds> start = parse_stamp(row.cell(columns.start));
    const std::optional<Nanoseconds> end = parse_stamp(row.cell(columns.end));
    if (name.empty() && !start && !end && row.cell(columns.thread).empty()) return;
    if (!start || !end || row.is_ragged) return trace_.add_damaged();
    const std::optional<SiteKind> kind = kind_of(row, columns);
    if (!kind) return trace_.unread().add(columns.domain ? row.cell(columns.domain) : name);

    RocprofRecord record{.kind = *kind,
                         .name = name,
                         .start = *start,
                         .end = *end,
                         .process = process_of(row, columns),
                         .thread = number(columns.thread),
                         .correlation = number(columns.correlation)};
    if (profile::is_device_work(*kind)) {
      const bool is_from_host =
          *kind == SiteKind::memcpy && rocprof_display_name(*kind, name).ends_with("HtoD");
      record.device =
          number(is_from_host && columns.destination ? columns.destination : columns.device);
      // Streams are known only if HIP's calls were traced too.
      record.thread = number(number(columns.stream) > 0 ? columns.stream : columns.queue);
      // A table of counters repeats a dispatch for each counter.
      if (has_counters_ && !dispatches_.emplace(*start, *end, record.device).second) return;
    }
    trace_.add(record);
  }

  static std::optional<SiteKind> kind_of(const GridRow& row, const Columns& columns) {
    if (columns.domain) return kind_in_rocprof_domain(row.cell(columns.domain));
    return columns.kernel ? SiteKind::kernel : kind_of_rocprof_name(row.cell(columns.name));
  }

  int64_t process_of(const GridRow& row, const Columns& columns) {
    const int64_t thread = number_in(row.cell(columns.thread)).value_or(0);
    if (const std::optional<int64_t> process = number_in(row.cell(columns.process))) {
      return processes_[thread] = *process;
    }
    if (const auto known = processes_.find(thread); known != processes_.end()) return known->second;
    return processes_.empty() ? 0 : processes_.begin()->second;
  }

  Input& input_;
  RocprofTrace trace_;
  std::map<int64_t, int64_t> processes_;  // By thread.
  bool has_counters_ = false;
  std::set<std::tuple<Nanoseconds, Nanoseconds, int64_t>> dispatches_;
};

Profiles read_rocprof_csv(Input& input) { return CsvReader(input).read(); }

Confidence recognize_rocprof_csv(Input& input) {
  return certain_if(has_grid(input, tables_that_pass(is_trace)));
}

}  // namespace

Reader rocprof_csv_reader() { return {Form::text, recognize_rocprof_csv, read_rocprof_csv}; }

}  // namespace layerprof::import
