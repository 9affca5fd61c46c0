// The CSV of `nsys stats` and of `nvprof --csv`: summaries and traces, of the GPU and of its API.
#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "import/builders/summary_builder.h"
#include "import/builders/trace_builder.h"
#include "import/nvidia/gpu_names.h"
#include "import/nvidia/nvprof_log.h"
#include "import/reader.h"
#include "import/text/grid.h"
#include "platform/error.h"
#include "platform/text.h"

namespace layerprof::import {
namespace {

using profile::SiteKind;
using Column = std::optional<size_t>;

Column name_column(const Grid& grid) {
  return grid.column({"name", "operation", "kernel name", "range"});
}
Column calls_column(const Grid& grid) {
  return grid.column({"num calls", "instances", "calls", "count", "operations"});
}
Column total_column(const Grid& grid) { return grid.column({"total time", "time"}); }

bool is_trace(const Grid& grid) {
  return grid.column({"start"}) && grid.column({"duration"}) &&
         grid.column({"strm", "stream", "corrid", "correlation id"});
}

bool is_header(const Grid& grid, const Cells& next) {
  if (is_nvprof_summary_heading(grid.heading_line)) return false;  // It has its own reader.
  const auto is_share = [](const std::string& cell) { return contains(cell, "%"); };
  const bool has_shares =
      std::ranges::any_of(grid.headings, is_share) || std::ranges::count(next, "%") > 0;
  const bool is_summary = has_shares && calls_column(grid) && total_column(grid) &&
                          grid.column({"avg", "average"}) && grid.column({"min", "minimum"});
  return name_column(grid) && (is_summary || is_trace(grid));
}

// Nsight puts a column's unit in its heading, and nvprof in a row below it or in each cell.
class TimeReader {
 public:
  TimeReader(const PastedText& text, Grid& grid) {
    const size_t name = *name_column(grid);
    std::vector<size_t> columns;
    take_units(grid.headings, units_);
    if (!grid.rows.empty() && grid.rows.front().cells[name].empty()) {
      take_units(grid.rows.front().cells, units_);
      refuse_unknown_unit(text, grid);
      grid.rows.erase(grid.rows.begin());
    }
    for (size_t column = 0; column < units_.size(); ++column) {
      if (units_[column] || contains(grid.headings[column], "%")) columns.push_back(column);
    }
    mark_ = find_decimal_mark(text, grid, columns);
  }

  std::optional<profile::Nanoseconds> operator()(const GridRow& row, Column column) const {
    return column ? parse_time(row.cells[*column], units_[*column], mark_) : std::nullopt;
  }

 private:
  void refuse_unknown_unit(const PastedText& text, const Grid& grid) const {
    const GridRow& row = grid.rows.front();
    for (const Column column :
         {total_column(grid), grid.column({"start"}), grid.column({"duration"})}) {
      if (!column || units_[*column] || is_unknown(row.cells[*column])) continue;
      if (parse_time(row.cells[*column], 0, DecimalMark::point)) continue;  // A row with no name.
      throw Error(fmt::format("{}, line {}: '{}' is no unit of time; write s, ms, us or ns",
                              text.name, row.line + 1, row.cells[*column]));
    }
  }

  ColumnUnits units_;
  DecimalMark mark_;
};

void read_summary(const PastedText& text, Grid& grid, SummaryBuilder& builder) {
  const TimeReader time(text, grid);
  const Column type = grid.column({"type"});
  const size_t names = *name_column(grid);
  const size_t counts = *calls_column(grid);
  const Column totals = total_column(grid);
  const Column least = grid.column({"min", "minimum"});
  const Column most = grid.column({"max", "maximum"});
  const Column mean = grid.column({"avg", "average"});
  // Nsight rounds its shares to one decimal, which the totals can better.
  const auto share = std::ranges::find(grid.headings, "Time(%)") - grid.headings.begin();
  const bool has_shares = share < std::ssize(grid.headings) && grid.column({"calls"});
  for (const GridRow& row : grid.rows) {
    const std::string& name = row.cells[names];
    const profile::SummaryRow figures{
        .calls = parse_count(row.cells[counts]),
        .total = time(row, totals),
        .min = time(row, least),
        .max = time(row, most),
        .mean = time(row, mean),
        .percent = has_shares ? parse_percent(row.cells[share]) : std::nullopt};
    if (!figures.total || !figures.calls || row.is_ragged) {
      if (!name.empty()) builder.skip(row.line);
      continue;
    }
    const bool is_call = type ? contains(row.cells[*type], "API") : is_api_function(name);
    if (grid.column({"range"})) {
      builder.add(SiteKind::op, name, figures);  // Ranges nest, so they have no own time to give.
    } else {
      builder.add(is_call ? SiteKind::api : kind_of_activity(name), name, figures);
    }
  }
}

void read_trace(const PastedText& text, Grid& grid, TraceBuilder& builder) {
  const TimeReader time(text, grid);
  const Column stream = grid.column({"strm", "stream"});
  const Column device = grid.column({"device"});
  const Column correlation = grid.column({"corrid", "correlation id"});
  const Column thread = grid.column({"tid"});
  const Column starts = grid.column({"start"});
  const Column durations = grid.column({"duration"});
  const size_t names = *name_column(grid);
  for (const GridRow& row : grid.rows) {
    const auto number = [&row](Column column) {
      // A column with empty cells comes back from pandas as "7.0".
      const std::optional<double> count = column ? parse_count(row.cells[*column]) : std::nullopt;
      return count ? std::optional(static_cast<int64_t>(*count)) : std::nullopt;
    };
    std::string_view name = row.cells[names];
    const bool is_nvtx = name.starts_with("[Range ") || name.starts_with("[Marker]");
    if (name.empty() || is_nvtx) continue;  // Which thread a range is on is not said.
    // nvprof appends each launch's id to the kernel's name: "add(int*) [123]".
    const size_t tag = name.rfind(" [");
    if (tag != std::string_view::npos && is_digits(name.substr(tag + 2, name.size() - tag - 3)))
      name = name.substr(0, tag);
    // "Tesla V100 (0)"
    const std::string_view device_name = device ? std::string_view(row.cells[*device]) : "";
    const int64_t device_number =
        number_after(device_name.substr(device_name.rfind('(') + 1), "").value_or(0);
    const bool is_on_device = number(stream).has_value();
    builder.add(
        {.start = time(row, starts).value_or(0),
         .duration = time(row, starts) && !row.is_ragged ? time(row, durations).value_or(-1) : -1,
         .site = builder.site(is_on_device ? kind_of_activity(name) : SiteKind::api, name),
         .track = is_on_device ? builder.track(0, *number(stream), device_number)
                               : builder.track(0, number(thread).value_or(0)),
         .link = number(correlation) ? builder.link(0, *number(correlation)) : profile::no_link});
  }
}

// `text` starts at `first_line` of its file.
Profiles read_tables(const PastedText& text, size_t first_line) {
  std::vector<Grid> grids = find_grids(text, is_header);
  if (grids.empty()) return {};
  for (Grid& grid : grids) {
    for (GridRow& row : grid.rows) row.line += first_line;
  }
  const bool is_nvprof = grids.front().column({"calls", "stream", "correlation id"}).has_value();
  const char* const source = is_nvprof ? "nvprof" : "nsys";
  const char* const tool = is_nvprof ? "nvprof" : "Nsight Systems";
  SummaryBuilder summary(source, tool);
  TraceBuilder trace(source, tool);
  for (Grid& grid : grids)
    is_trace(grid) ? read_trace(text, grid, trace) : read_summary(text, grid, summary);

  Profiles profiles;
  if (profiles.emplace_back(std::move(trace).finish()).spans.empty()) profiles.clear();
  if (!summary.is_empty()) profiles.push_back(std::move(summary).finish());
  return profiles;
}

// An nvprof log has a part for each process, and below each part's tables those of its NVTX ranges,
// which repeat the same activities.
Profiles read(Input& input) {
  const PastedText& text = input.text();
  const auto is_heading = [](std::string_view title) {
    return [title](const std::string& line) { return contains(line, title); };
  };
  const auto starts_part = is_heading("== Profiling result:");
  const auto first = std::ranges::find_if(text.lines, starts_part);
  if (first == text.lines.end()) return read_tables(text, 0);
  Profiles profiles;
  for (auto start = first; start != text.lines.end();) {
    const auto next = std::find_if(start + 1, text.lines.end(), starts_part);
    const size_t first_line = start - text.lines.begin();
    PastedText part{text.name};
    for (; start != next && !is_heading("== NVTX result:")(*start); ++start) {
      part.lines.push_back(start->starts_with("==") ? "" : *start);
    }
    std::ranges::move(read_tables(part, first_line), std::back_inserter(profiles));
    start = next;
  }
  return profiles;
}

Confidence recognize(Input& input) {
  return certain_if(!find_grids(input.text(), is_header).empty());
}

}  // namespace

Reader gpu_csv_reader() { return {Form::text, recognize, read}; }

}  // namespace layerprof::import
