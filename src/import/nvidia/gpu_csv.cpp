// The tables of `nsys stats`, printed or as CSV, and the CSV of nvprof: summaries and traces, of
// the GPU and of its API.
#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>
#include <span>

#include "import/builders/summary_builder.h"
#include "import/builders/trace_builder.h"
#include "import/builders/trace_losses.h"
#include "import/nvidia/gpu_columns.h"
#include "import/nvidia/gpu_names.h"
#include "import/nvidia/nvprof_log.h"
#include "import/reader.h"
#include "platform/text.h"

namespace layerprof::import {
namespace {

using profile::SiteKind;

bool is_trace(const Grid& grid) {
  return name_column(grid) && grid.column({"start"}) && grid.column({"duration"}) &&
         grid.column({"strm", "stream", "corrid", "correlation id"});
}

bool is_summary(const Grid& grid, const Cells& first_row) {
  const auto is_share = [](const std::string& cell) { return contains(cell, "%"); };
  const bool has_shares =
      std::ranges::any_of(grid.headings, is_share) || std::ranges::count(first_row, "%") > 0;
  return has_shares && name_column(grid) && calls_column(grid) && total_column(grid) &&
         grid.column({"avg", "average"}) && grid.column({"min", "minimum"});
}

bool is_known_table(const Grid& grid, const Cells& first_row) {
  if (is_nvprof_summary_heading(grid.heading_line->text)) return false;  // It has its own reader.
  return is_trace(grid) || is_summary(grid, first_row);
}

// Nsight has dozens of reports. Where one starts, the table before it ends.
bool is_any_table(const Grid& grid, const Cells&) {
  if (grid.headings.size() < 4 || is_nvprof_summary_heading(grid.heading_line->text)) return false;
  const auto has_figures = [](const std::string& heading) {
    const std::string lower = to_lower(heading);
    return lower.size() < 40 && (contains(lower, "avg") || lower.starts_with("average") ||
                                 contains(lower, "dur (") || contains(lower, "duration"));
  };
  const auto starts_with_digit = [](auto& heading) { return is_digits(heading.substr(0, 1)); };
  return std::ranges::any_of(grid.headings, has_figures) &&
         std::ranges::none_of(grid.headings, starts_with_digit);
}

GridKind tables_that_pass(bool (*test)(const Grid&, const Cells&)) {
  // Several of Nsight's reports have the same headings.
  return {.has_headings = test,
          .keywords = {"avg", "average", "dur"},
          .joins_pages = false,
          .keeps_totals = false};
}

// The report's name, such as "osrt_sum", is in the title that Nsight prints above a table.
std::string title_of(const Grid& grid, Lines lines) {
  constexpr ptrdiff_t most_lines_above = 3;
  const ptrdiff_t heading = grid.heading_line - lines.data();
  for (ptrdiff_t line = heading - 1; line >= std::max<ptrdiff_t>(heading - most_lines_above, 0);
       --line) {
    const std::string_view text = trim(lines[line].text);
    if (text.ends_with(" stats report") || text.ends_with(" Statistics:") ||
        (text.starts_with("** ") && text.ends_with("):")) || text.starts_with("Processing [")) {
      return std::string(text.substr(text.starts_with("Processing [") ? text.rfind('/') + 1 : 0));
    }
  }
  return "";
}

// Nsight lays out the calls of MPI, OpenMP and graphics APIs just as it does CUDA's kernels.
bool is_of_other_api(const Grid& grid, const std::string& title) {
  const std::string lower = to_lower(title);
  const auto is_in_title = [&lower](std::string_view word) { return contains(lower, word); };
  constexpr std::string_view apis[] = {"mpi_",    "mpi ", "openmp", "openacc", "opengl",
                                       "vulkan",  "dx11", "dx12",   "ucx",     "syscall",
                                       "nvvideo", "wddm", "shmem"};
  return std::ranges::any_of(apis, is_in_title) || grid.column({"source"});
}

// The operating system's calls are mostly idle threads that wait. Their table has the headings of
// CUDA's, and in CSV it has no title.
bool is_of_system_calls(const Grid& grid, const std::string& title) {
  if (contains(title, "osrt") || contains(title, "Operating System")) return true;
  const size_t names = *name_column(grid);
  const auto is_gpu_call = [names](const GridRow& row) {
    const std::string& name = row.cells[names];
    return name.starts_with("cu") || name.starts_with("nccl") || is_api_function(name);
  };
  return grid.column({"num calls"}) && std::ranges::none_of(grid.rows, is_gpu_call);
}

// The sizes of copies, and the like.
bool has_no_times(const Grid& grid) {
  const auto is_unit = [](const std::string& cell) { return unit_in_heading(cell).has_value(); };
  return std::ranges::none_of(grid.headings, is_unit) && !total_column(grid);
}

class CsvSummaryReader {
 public:
  CsvSummaryReader(const std::string& file, SummaryBuilder& builder)
      : file_(file), builder_(builder) {}

  void read(Grid& grid) {
    const TimeReader time(file_, grid);
    const Layout layout{.name = *name_column(grid),
                        .type = grid.column({"type"}),
                        .has_ranges = grid.column({"range"}).has_value(),
                        .has_host_calls = grid.column({"num calls"}).has_value()};
    const size_t calls = *calls_column(grid);
    const Column total = total_column(grid);
    const Column least = grid.column({"min", "minimum"});
    const Column most = grid.column({"max", "maximum"});
    const Column mean = grid.column({"avg", "average"});
    // Nsight's shares have one decimal, so those worked out from its totals are better.
    const auto share = std::ranges::find(grid.headings, "Time(%)") - grid.headings.begin();
    const bool has_shares = share < std::ssize(grid.headings) && grid.column({"calls"});
    layout_number_ = layouts_.try_emplace(grid.headings, layouts_.size()).first->second;
    for (const GridRow& row : grid.rows) {
      const profile::SummaryRow figures{
          .calls = parse_whole_count(row.cells[calls]),
          .total = time(row, total),
          .min = time(row, least),
          .max = time(row, most),
          .mean = time(row, mean),
          .percent = has_shares ? parse_percent(row.cells[share]) : std::nullopt};
      const bool has_count = figures.calls || is_unknown(row.cells[calls]);
      const bool has_name = !row.cells[layout.name].empty();
      if (has_name && figures.total && has_count && !row.is_ragged) {
        add(row, layout, figures);
      } else if (has_name || figures.total) {
        builder_.skip(*row.line);
      }
    }
  }

 private:
  struct Layout {
    size_t name = 0;
    Column type;  // nvprof's section: "GPU activities".
    bool has_ranges = false;
    bool has_host_calls = false;
  };

  void add(const GridRow& row, const Layout& layout, const profile::SummaryRow& figures) {
    std::string_view name = row.cells[layout.name];
    SiteKind kind = is_api_function(name) ? SiteKind::api : kind_of_activity(name);
    if (layout.has_ranges) {
      // Ranges nest, so they have no time of their own to give to a layer.
      kind = SiteKind::op;
      if (name.starts_with(':')) name.remove_prefix(1);  // It has no domain to go before that.
      name = module_in_range(name).value_or(without_call_details(name));
    } else if (layout.type) {
      const std::string& section = row.cells[*layout.type];
      if (contains(section, "API")) {
        kind = SiteKind::api;
      } else if (section.empty() || section.starts_with("GPU")) {
        kind = kind_of_activity(name);
      } else {
        return builder_.unread().add(section);
      }
    } else if (kind != SiteKind::api && layout.has_host_calls) {
      // A library's calls contain CUDA's, and would count that time twice.
      return builder_.unread().add(name);
    }
    // Some reports repeat the rows of others, with more columns.
    const auto first = first_layouts_.try_emplace({kind, std::string(name)}, layout_number_).first;
    if (first->second == layout_number_) builder_.add(kind, name, figures);
  }

  const std::string& file_;
  SummaryBuilder& builder_;
  std::map<Cells, size_t> layouts_;  // Each set of headings has a number.
  size_t layout_number_ = 0;
  std::map<std::pair<SiteKind, std::string>, size_t> first_layouts_;
};

// nvprof appends each launch's id to the kernel's name: "add(int*) [123]".
std::string_view without_launch_id(std::string_view name) {
  const size_t tag = name.rfind(" [");
  const bool has_id =
      tag != std::string_view::npos && is_digits(name.substr(tag + 2, name.size() - tag - 3));
  return has_id ? name.substr(0, tag) : name;
}

void read_trace(const std::string& file, Grid& grid, TraceBuilder& builder, UnreadParts& unread) {
  const TimeReader time(file, grid);
  const Column stream = grid.column({"strm", "stream"});
  const Column device = grid.column({"device"});
  const Column correlation = grid.column({"corrid", "correlation id"});
  const Column process = grid.column({"pid"});
  const Column thread = grid.column({"tid"});
  const Column starts = grid.column({"start"});
  const Column durations = grid.column({"duration"});
  const size_t names = *name_column(grid);
  for (const GridRow& row : grid.rows) {
    const auto number = [&row](Column column) {
      const std::optional<double> count =
          column ? parse_whole_count(row.cells[*column]) : std::nullopt;
      return count ? std::optional(static_cast<int64_t>(*count)) : std::nullopt;
    };
    const std::string_view name = without_launch_id(row.cells[names]);
    if (name.empty() && !time(row, starts)) continue;
    // A page fault is time inside a kernel, and a marker has no duration.
    if (contains(name, " page faults]") || name.starts_with("[Marker]")) continue;
    const bool is_migration = name.starts_with("[Unified Memory Memcpy");
    if (name.starts_with("[Range ") || (name.starts_with("[Unified Memory") && !is_migration)) {
      unread.add(name.substr(0, name.find(']') + 1));  // A range's thread is not given.
      continue;
    }
    // "Tesla V100 (0)"
    const std::string_view device_name = device ? std::string_view(row.cells[*device]) : "";
    const int64_t device_number =
        number_after(device_name.substr(device_name.rfind('(') + 1), "").value_or(0);
    const bool is_on_device = number(stream) || is_migration;
    const bool is_sound = !name.empty() && time(row, starts) && !row.is_ragged;
    builder.add(
        {.start = time(row, starts).value_or(0),
         .duration = is_sound ? time(row, durations).value_or(-1) : -1,
         .site = builder.site(is_on_device ? kind_of_activity(name) : SiteKind::api, name),
         .track = is_on_device
                      ? builder.track(0, number(stream).value_or(0), device_number)
                      : builder.track(number(process).value_or(0), number(thread).value_or(0)),
         .link = number(correlation) ? builder.link(0, *number(correlation)) : profile::no_link});
  }
}

bool is_known(const Grid& grid) {
  return !grid.rows.empty() && is_known_table(grid, grid.rows.front().cells);
}

// The tables of one recording.
void read_recording(Input& input, std::span<Grid> grids, Lines lines, const NvprofProcess& process,
                    Profiles& profiles) {
  const auto first = std::ranges::find_if(grids, is_known);
  if (first == grids.end()) return;
  const bool is_nvprof = first->column({"calls", "stream", "correlation id"}) &&
                         !unit_in_heading(first->headings[total_column(*first).value_or(0)]);
  const char* const source = is_nvprof ? "nvprof" : "nsys";
  const char* const tool = is_nvprof ? "nvprof" : "Nsight Systems";

  SummaryBuilder summary(input, source, tool);
  CsvSummaryReader summaries(input.name(), summary);
  TraceBuilder trace(source, tool, &input.limits());
  for (Grid& grid : grids) {
    const std::string title = title_of(grid, lines);
    if (!is_known(grid) || is_of_other_api(grid, title)) {
      if (has_no_times(grid)) continue;
      summary.unread().add(fmt::format("the table at line {}", grid.heading_line->number),
                           std::ssize(grid.rows));
    } else if (is_trace(grid)) {
      read_trace(input.name(), grid, trace, summary.unread());
    } else if (!is_of_system_calls(grid, title)) {
      summaries.read(grid);
    }
    summary.note_left_out(grid);
  }

  const size_t known_before = profiles.size();
  if (profile::Profile timeline = std::move(trace).finish(); !timeline.spans.empty()) {
    input.limits().count(profile::ReadLimits::results);
    report_trace_losses(timeline);
    if (summary.is_empty()) summary.unread().report("row", timeline.context);
    profiles.push_back(std::move(timeline));
  }
  if (!summary.is_empty()) {
    add_unified_memory(process, summary);
    profiles.push_back(std::move(summary).finish());
  }
  if (profiles.size() > known_before) report_nvprof_losses(process, profiles.back());
}

// Nsight's output says nowhere that another recording starts. But one recording's summary lists
// each name once, so a table that repeats the headings and a name of an earlier one starts another.
void read_process(Input& input, const NvprofProcess& process, Profiles& profiles) {
  std::vector<Line> lines = process.tables;
  std::erase_if(lines, [](const Line& line) { return line.text.starts_with("=="); });
  std::vector<Grid> grids = find_grids(input, lines, tables_that_pass(is_any_table));
  std::map<Cells, std::set<std::string>> names_by_headings;
  auto first = grids.begin();
  for (auto grid = grids.begin(); grid != grids.end(); ++grid) {
    input.limits().count(profile::ReadLimits::rows, 10);
    if (!is_known(*grid) || is_trace(*grid) || !grid->column({"num calls", "instances", "count"}) ||
        grid->column({"range"}))
      continue;
    const size_t names = *name_column(*grid);
    if (names_by_headings[grid->headings].contains(grid->rows.front().cells[names])) {
      read_recording(input, {first, grid}, lines, process, profiles);
      first = grid;
      names_by_headings.clear();
    }
    std::set<std::string>& seen = names_by_headings[grid->headings];
    for (const GridRow& row : grid->rows) seen.insert(row.cells[names]);
  }
  read_recording(input, {first, grids.end()}, lines, process, profiles);
}

Confidence recognize_gpu_csv(Input& input) {
  return certain_if(has_grid(input, tables_that_pass(is_known_table)));
}

Profiles read_gpu_csv(Input& input) {
  Profiles profiles;
  for (const NvprofProcess& process : split_nvprof_log(input)) {
    read_process(input, process, profiles);
  }
  return profiles;
}

}  // namespace

Reader gpu_csv_reader() { return {Form::text, recognize_gpu_csv, read_gpu_csv}; }

}  // namespace layerprof::import
