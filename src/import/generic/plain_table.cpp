// Any table of names and times: CSV, TSV, Markdown or aligned text. Each time column is a result.
#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "import/generic/named_times.h"
#include "import/reader.h"
#include "import/text/grid.h"
#include "platform/error.h"
#include "platform/text.h"

namespace layerprof::import {
namespace {

using Column = std::optional<size_t>;

bool mentions(const std::string& heading, std::initializer_list<std::string_view> words) {
  const std::string lower = to_lower(heading);
  return std::ranges::any_of(words, [&](std::string_view word) { return contains(lower, word); });
}

bool is_number(std::string_view cell, std::optional<int> unit) {
  return is_time(cell.substr(0, cell.find("±")), unit);
}

bool has_figure(const std::string& cell) { return is_number(cell, 0); }

bool speaks_of_time(const std::string& heading) {
  return mentions(heading, {"time", "latency", "duration", "elapsed"}) &&
         !mentions(heading, {"%", "stamp"});
}

// "Time ± std (ms)" has both in each cell.
bool is_spread(const std::string& heading) {
  const bool has_both = contains(heading, "±") && !heading.starts_with("±");
  return mentions(heading, {"std", "deviation", "±"}) && !has_both;
}

bool is_header(const Grid& grid, const Cells& next) {
  if (std::ranges::any_of(grid.headings, has_figure) || next.size() < 2) return false;
  for (size_t column = 0; column < grid.headings.size(); ++column) {
    const std::string cell = column < next.size() ? next[column] : "";
    if (unit_in_heading(grid.headings[column])) return true;
    const bool may_be_time = has_figure(cell) || is_unknown(cell) || unit_digits(cell);
    if (speaks_of_time(grid.headings[column]) && may_be_time) return true;
    if (is_number(cell, std::nullopt) && std::ranges::none_of(grid.headings, is_unknown))
      return true;
  }
  return false;
}

struct TimeColumn {
  size_t time = 0;
  Column spread;
};

class TableReader {
 public:
  TableReader(const PastedText& text, Grid grid) : text_(text), grid_(std::move(grid)) {
    take_units(grid_.headings, units_);
    take_row_of_units();
    find_time_columns();
  }

  void read(Profiles& profiles) const {
    const Column names = name_column();
    if (!names) return;
    for (const TimeColumn& column : columns_) {
      SummaryBuilder builder("table", "");
      const std::string& heading = grid_.headings[column.time];
      if (columns_.size() > 1)
        builder.context().run_case.title = trim(heading.substr(0, heading.find_first_of("([")));
      add_named_times(read_column(*names, column, builder), mentions(heading, {"self", "own"}),
                      builder);
      if (!builder.is_empty()) profiles.push_back(std::move(builder).finish());
    }
  }

 private:
  void take_row_of_units() {
    const auto is_unit = [](const std::string& cell) { return unit_digits(cell).has_value(); };
    if (grid_.rows.empty()) return;
    const Cells& first = grid_.rows.front().cells;
    if (std::ranges::none_of(first, is_unit) || std::ranges::any_of(first, has_figure)) return;
    take_units(first, units_);
    grid_.rows.erase(grid_.rows.begin());
  }

  bool has_any(size_t column, std::optional<int> unit) const {
    return std::ranges::any_of(
        grid_.rows, [&](const GridRow& row) { return is_number(row.cells[column], unit); });
  }

  void find_time_columns() {
    std::vector<size_t> all;
    Column unitless;
    Column leading_spread;
    for (size_t column = 0; column < units_.size(); ++column) {
      const std::string& heading = grid_.headings[column];
      if (!has_any(column, units_[column]) ||
          mentions(heading, {"per_s", "per s", "start", "stamp"})) {
        if (speaks_of_time(heading) && has_any(column, 0) && !units_[column]) unitless = column;
        continue;
      }
      all.push_back(column);
      if (mentions(heading, {"tuning", "compil"})) continue;  // Spent once, and not in a run.
      // A spread stands after its time, unless the table starts with one.
      if (!is_spread(heading)) {
        columns_.push_back({column, std::exchange(leading_spread, std::nullopt)});
      } else if (columns_.empty() || columns_.back().spread) {
        leading_spread = column;
      } else {
        columns_.back().spread = column;
      }
    }
    if (columns_.empty() && unitless) {
      throw Error(
          fmt::format("{0}: the column '{1}' has no unit; add one to its heading, as in '{1} (ms)'",
                      text_.name, grid_.headings[*unitless]));
    }
    mark_ = find_decimal_mark(text_, grid_, all);
  }

  Column name_column() const {
    const Column named = grid_.column({"name", "path", "layer", "layer name", "module", "op name",
                                       "node", "kernel", "operator", "op"});
    for (size_t column = 0; !named && column < units_.size(); ++column) {
      const auto is_name = [column](const GridRow& row) {
        return !is_unknown(row.cells[column]) && !is_number(row.cells[column], 0);
      };
      if (2 * std::ranges::count_if(grid_.rows, is_name) > std::ssize(grid_.rows)) return column;
    }
    return named;
  }

  std::optional<profile::Nanoseconds> time_in(std::string_view cell, size_t column) const {
    return parse_time(cell, units_[column], mark_);
  }

  std::vector<NamedTime> read_column(size_t names, const TimeColumn& column,
                                     SummaryBuilder& builder) const {
    const Column types = grid_.column({"type", "op type", "layer type"});
    const Column calls = grid_.column({"calls", "count"});
    std::vector<NamedTime> rows;
    for (const GridRow& row : grid_.rows) {
      const std::string_view cell = row.cells[column.time];
      if (row.is_ragged && is_digits(row.cells[grid_.headings.size()].substr(0, 1))) {
        throw Error(
            fmt::format("{}, line {}, has more cells than there are headings; if its numbers or "
                        "names have commas, put them in quotes",
                        text_.name, row.line + 1));
      }
      // "2.67 ± 0.64"
      const size_t sign = std::min(cell.find("±"), cell.size());
      profile::SummaryRow figures{.self = time_in(cell.substr(0, sign), column.time)};
      if (sign < cell.size())
        figures.stddev = time_in(cell.substr(sign + std::string_view("±").size()), column.time);
      if (!figures.self && !is_unknown(cell)) builder.skip(row.line);
      if (row.cells[names].empty() && figures.self) builder.skip(row.line);
      if (row.cells[names].empty() || (!figures.self && (cell.empty() || !is_unknown(cell))))
        continue;
      if (column.spread) figures.stddev = time_in(row.cells[*column.spread], *column.spread);
      if (calls) figures.calls = parse_count(row.cells[*calls]);
      rows.push_back({row.cells[names], types ? row.cells[*types] : "", figures});
    }
    return rows;
  }

  const PastedText& text_;
  Grid grid_;
  ColumnUnits units_;
  std::vector<TimeColumn> columns_;
  DecimalMark mark_ = DecimalMark::point;
};

Profiles read(Input& input) {
  const PastedText& text = input.text();
  Profiles profiles;
  for (Grid& grid : find_grids(text, is_header)) TableReader(text, std::move(grid)).read(profiles);
  return profiles;
}

Confidence recognize(Input&) { return Confidence::plausible; }

}  // namespace

Reader plain_table_reader() { return {Form::text, recognize, read}; }

}  // namespace layerprof::import
