// Any table of names and times: CSV, TSV, Markdown or aligned text. Each time column is a result.
#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "import/generic/log_messages.h"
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
  if (next.size() < 2) return false;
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
  TableReader(Input& input, Grid grid) : input_(input), grid_(std::move(grid)) {
    take_units(grid_.headings, units_);
    take_row_of_units();
    find_time_columns();
  }

  void read(Profiles& profiles) const {
    const Column names = name_column();
    if (!names) return;
    const std::vector<bool> is_stray = find_strays(*names);
    for (const TimeColumn& column : columns_) {
      SummaryBuilder builder(input_, "table", "");
      builder.note_left_out(grid_);
      const std::string& heading = grid_.headings[column.time];
      if (columns_.size() > 1)
        builder.context().run_case.title = trim(heading.substr(0, heading.find_first_of("([")));
      add_named_times(read_column(*names, column, is_stray, builder),
                      mentions(heading, {"self", "own"}), builder);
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
                      input_.name(), grid_.headings[*unitless]));
    }
    mark_ = find_decimal_mark(input_.name(), grid_, all);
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

  // Any line of the log that follows a table may happen to have its delimiter and a number.
  std::vector<bool> find_strays(size_t names) const {
    const auto is_about_time = [](const std::string& heading) {
      return unit_in_heading(heading) || speaks_of_time(heading);
    };
    const bool has_time_heading = std::ranges::any_of(grid_.headings, is_about_time);
    const auto is_message = [names](const GridRow& row) {
      return !names_total(row.cells[names]) && reads_like_log_message(row.cells[names]);
    };
    std::vector<bool> is_stray(grid_.rows.size(), false);
    bool is_apart = false;
    for (size_t index = 0; index < is_stray.size(); ++index) {
      const GridRow& row = grid_.rows[index];
      is_apart = index > 0 && (row.follows_gap || (is_apart && is_stray[index - 1]));
      const bool is_unlike =
          row.is_ragged || (contains(row.cells[names], " ") &&
                            row.line->had_prefix != grid_.rows[0].line->had_prefix);
      is_stray[index] =
          (is_apart && is_unlike) || ((is_apart || !has_time_heading) && is_message(row)) ||
          (row.line->had_prefix && !grid_.rows[0].line->had_prefix && is_message(row));
    }
    // Whatever follows the last layer is a summary, or the rest of the log.
    for (size_t index = is_stray.size(); index-- > 0;) {
      const GridRow& row = grid_.rows[index];
      if (is_message(row)) is_stray[index] = true;
      if (!is_stray[index] && !names_total(row.cells[names])) break;
    }
    return is_stray;
  }

  // "2.67 ± 0.64"
  profile::SummaryRow figures_in(std::string_view cell, size_t column) const {
    constexpr std::string_view sign = "±";
    const size_t place = std::min(cell.find(sign), cell.size());
    profile::SummaryRow figures{.self = time_in(cell.substr(0, place), column)};
    if (place < cell.size()) figures.stddev = time_in(cell.substr(place + sign.size()), column);
    return figures;
  }

  void refuse_extra_figures(const GridRow& row) const {
    if (!row.is_ragged || !is_digits(row.cells[grid_.headings.size()].substr(0, 1))) return;
    throw Error(
        fmt::format("{}, line {}, has more cells than there are headings; if its numbers or "
                    "names have commas, put them in quotes",
                    input_.name(), row.line->number));
  }

  std::vector<NamedTime> read_column(size_t names, const TimeColumn& column,
                                     const std::vector<bool>& is_stray,
                                     SummaryBuilder& builder) const {
    const Column types = grid_.column({"type", "op type", "layer type"});
    const Column calls = grid_.column({"calls", "count"});
    std::vector<NamedTime> rows;
    for (size_t index = 0; index < grid_.rows.size(); ++index) {
      const GridRow& row = grid_.rows[index];
      const std::string& name = row.cells[names];
      const std::string& cell = row.cells[column.time];
      profile::SummaryRow figures = figures_in(cell, column.time);
      if (is_stray[index] && !figures.self) continue;
      if (!is_stray[index]) refuse_extra_figures(row);
      if (figures.self ? name.empty() : !is_unknown(cell)) {
        builder.skip(*row.line);
      } else if (!name.empty() && !cell.empty()) {
        if (column.spread) figures.stddev = time_in(row.cells[*column.spread], *column.spread);
        if (calls) figures.calls = parse_count(row.cells[*calls], mark_);
        const std::string_view type = types ? std::string_view(row.cells[*types]) : "";
        input_.limits().count(profile::ReadLimits::cells, 4 + (name.size() + type.size()) / 16);
        rows.push_back({row.line, name, std::string(type), figures, is_stray[index]});
      }
    }
    return rows;
  }

  Input& input_;
  Grid grid_;
  ColumnUnits units_;
  std::vector<TimeColumn> columns_;
  DecimalMark mark_ = DecimalMark::point;
};

Profiles read_plain_table(Input& input) {
  Profiles profiles;
  for (Grid& grid : find_grids(input, input.text().lines, {is_header})) {
    TableReader(input, std::move(grid)).read(profiles);
  }
  return profiles;
}

Confidence recognize_plain_table(Input&) { return Confidence::plausible; }

}  // namespace

Reader plain_table_reader() { return {Form::text, recognize_plain_table, read_plain_table}; }

}  // namespace layerprof::import
