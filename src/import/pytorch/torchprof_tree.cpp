// The tree that torchprof prints, with or without its events. Only its Self columns add up.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>

#include "import/builders/summary_builder.h"
#include "import/reader.h"
#include "import/text/grid.h"
#include "platform/text.h"

namespace layerprof::import {
namespace {

using profile::Nanoseconds;

struct TreeRow {
  std::string name;
  size_t depth = 0;
  std::optional<double> calls;
  std::optional<Nanoseconds> self;
  std::optional<Nanoseconds> total;
  std::optional<Nanoseconds> device_self;
  std::optional<Nanoseconds> device_total;
};

// The depth is the width of the lines before the name, whichever glyphs they are drawn with.
void parse_name(std::string_view cell, TreeRow& row) {
  size_t width = 0;
  for (std::string_view rest = cell; !rest.empty(); ++width) {
    if (take_character(rest) != U'─') continue;
    while (rest.starts_with("─")) take_character(rest);
    row.depth = width;
    cell = rest;
    break;
  }
  row.name = trim(cell);
}

std::vector<TreeRow> parse_rows(const Grid& grid, SummaryBuilder& builder) {
  using Column = std::optional<size_t>;
  const Column self = grid.column({"self cpu total"});
  const Column total = grid.column({"cpu total"});
  const Column device_self = grid.column({"self cuda total"});
  const Column device_total = grid.column({"cuda total"});
  const Column calls = grid.column({"number of calls", "occurrences"});
  builder.note_left_out(grid);
  std::vector<TreeRow> rows;
  for (GridRow line : grid.rows) {
    TreeRow row;
    const std::string_view whole = line.line->text;
    // Under a last child the tree is indented with blanks, which splitting into cells took off.
    const std::string_view indent = whole.substr(0, whole.find_first_not_of(' '));
    parse_name(std::string(indent) + line.cells[0], row);
    if (row.depth == 0 && !rows.empty()) {
      // It is text after the tree or, if it has a time, a row that lost its branch.
      if (parse_printed_time(line.cells[1])) builder.skip(*line.line);
      continue;
    }
    // A row has all of its figures or none. If a bar is missing, the first figures have run into
    // the name, so those that remain belong to the last columns.
    const auto missing =
        std::find_if(line.cells.rbegin(), line.cells.rend() - 1, std::not_fn(is_unknown)) -
        line.cells.rbegin();
    bool is_whole = missing == 0 || missing + 1 == std::ssize(line.cells);
    if (!is_whole)
      std::rotate(line.cells.begin() + 1, line.cells.end() - missing, line.cells.end());
    const auto time = [&](Column column) -> std::optional<Nanoseconds> {
      if (!column || line.cells[*column].empty()) return std::nullopt;
      const std::optional<Nanoseconds> parsed = parse_printed_time(line.cells[*column]);
      is_whole = is_whole && parsed;
      return parsed;
    };
    row.self = time(self);
    row.total = time(total);
    row.device_self = time(device_self);
    row.device_total = time(device_total);
    if (calls) row.calls = parse_whole_count(line.cells[*calls]);
    if (!is_whole) builder.skip(*line.line);
    rows.push_back(std::move(row));
  }
  return rows;
}

// The end of the events that are nested in the one at `first`. Their own times add up to its total.
size_t end_of_nested(const std::vector<TreeRow>& rows, size_t first) {
  const auto total = static_cast<double>(rows[first].total.value_or(0));
  auto missing = total - static_cast<double>(rows[first].self.value_or(0));
  size_t end = first + 1;
  constexpr size_t most_nested = 500;
  const size_t last = std::min(rows.size(), end + most_nested);
  for (; end < last && rows[end].depth == rows[first].depth && rows[end].self; ++end) {
    if (missing < 0.002 * total || static_cast<double>(*rows[end].self) > missing + 0.01 * total)
      break;
    missing -= static_cast<double>(*rows[end].self);
  }
  return std::abs(missing) <= 0.01 * total ? end : first + 1;
}

// Whether the tree lists events under its modules. Events have operators' names, or else their own
// times add up to each other's totals, which those of modules never do.
bool shows_events(const std::vector<TreeRow>& rows) {
  int balance = 0;
  for (size_t index = 0; index < rows.size(); ++index) {
    if (contains(rows[index].name, "::")) return true;
    if (rows[index].total > rows[index].self)
      balance += end_of_nested(rows, index) > index + 1 ? 1 : -1;
  }
  return balance > 0;
}

void warn_of_totals(const std::vector<TreeRow>& rows, bool has_events, SummaryBuilder& builder) {
  double self = 0;
  double total = 0;
  double device_total = 0;
  bool has_device_self = false;
  for (const TreeRow& row : rows) {
    self += static_cast<double>(row.self.value_or(0)) / 1e6;
    total += static_cast<double>(row.total.value_or(0)) / 1e6;
    device_total += static_cast<double>(row.device_total.value_or(0)) / 1e6;
    has_device_self = has_device_self || row.device_self;
  }
  if (has_events || total <= 1.01 * self) return;
  std::string text = fmt::format(
      "torchprof's totals add up nested events: its CPU total is {:.0f} ms for {:.0f} ms of "
      "work. Only its Self columns are used here.",
      total, self);
  if (device_total > 0 && !has_device_self) {
    text += fmt::format(
        " Its CUDA total of {:.0f} ms is swollen in the same way and has no Self column, so GPU "
        "times are unknown; print the tree with show_events=True for them.",
        device_total);
  }
  builder.context().warnings.push_back({profile::WarningKind::double_counted, text});
}

void add_rows(const std::vector<TreeRow>& rows, SummaryBuilder& builder) {
  const bool has_events = shows_events(rows);
  std::vector<std::pair<size_t, profile::LayerId>> open = {
      {0, builder.layer("", rows.front().depth == 0 ? rows.front().name : "")}};
  size_t nested_until = 0;
  for (size_t index = 0; index < rows.size(); ++index) {
    const TreeRow& row = rows[index];
    while (open.size() > 1 && open.back().first >= row.depth) open.pop_back();
    profile::SummaryRow figures{.calls = row.calls, .self = row.self, .device = row.device_self};
    if (!has_events || !row.self) {
      if (row.depth > 0) open.emplace_back(row.depth, builder.child(open.back().second, row.name));
      if (row.self) builder.add_layer_time(open.back().second, figures);
      continue;
    }
    builder.add(profile::SiteKind::op, row.name,
                {.calls = row.calls.value_or(1),
                 .self = row.self,
                 .total = row.total,
                 .device = row.device_self});
    if (index >= nested_until) {
      nested_until = end_of_nested(rows, index);
      if (!row.device_self)
        figures.device = row.device_total;  // For an outermost event, that is not counted twice.
    }
    figures.calls.reset();
    builder.add_layer_time(open.back().second, figures);
  }
  warn_of_totals(rows, has_events, builder);
  if (has_events &&
      std::ranges::none_of(rows, [](const TreeRow& row) { return row.calls.has_value(); })) {
    builder.context().warnings.push_back({profile::WarningKind::events_lost,
                                          "This version of torchprof shows only the last call of a "
                                          "layer that is called more than once."});
  }
}

bool is_header(const Grid& grid, const Cells&) {
  // A logger may have put its prefix before the first line alone.
  return to_lower(grid.headings.front()).ends_with("module") && grid.column({"self cpu total"}) &&
         grid.column({"cpu total"});
}

GridKind wanted_tables() { return {is_header, {"self cpu total"}}; }

Profiles read_torchprof_tree(Input& input) {
  Profiles profiles;
  for (const Grid& grid : find_grids(input, input.text().lines, wanted_tables())) {
    SummaryBuilder builder(input, "torchprof", "torchprof");
    if (const std::vector<TreeRow> rows = parse_rows(grid, builder); !rows.empty())
      add_rows(rows, builder);
    if (!builder.is_empty()) profiles.push_back(std::move(builder).finish());
  }
  return profiles;
}

Confidence recognize_torchprof_tree(Input& input) {
  return certain_if(has_grid(input, wanted_tables()));
}

}  // namespace

Reader torchprof_tree_reader() {
  return {Form::text, recognize_torchprof_tree, read_torchprof_tree};
}

}  // namespace layerprof::import
