#include "report/text_table.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "analyze/short_names.h"
#include "report/terminal_text.h"

namespace layerprof::report {
namespace {

using Kind = Column::Kind;

constexpr int shortest_name = 10;

struct Layout {
  std::vector<size_t> columns;  // Those that are drawn.
  std::vector<int> widths;      // Of all of the table's.
  int gap = 2;

  int total() const {
    int total = -gap;
    for (const size_t column : columns) total += widths[column] + gap;
    return total;
  }
};

int indent_of(const TableRow& row, size_t column) {
  return column == 0 ? display_width(row.branches) : 0;
}

// The width of each column if no name may take more than `longest_name`.
std::vector<int> measure(const Table& table, int longest_name) {
  std::vector<int> widths;
  for (size_t column = 0; column < table.columns.size(); ++column) {
    const Kind kind = table.columns[column].kind;
    const bool can_shrink = kind == Kind::name || kind == Kind::label;
    int width = display_width(table.columns[column].heading);
    for (const TableRow& row : table.rows) {
      const int natural = display_width(row.cells[column]);
      width = std::max(
          width, indent_of(row, column) + (can_shrink ? std::min(natural, longest_name) : natural));
    }
    widths.push_back(width);
  }
  return widths;
}

// Narrows whichever column has the most room to spare. The first column names the rows, so it is
// narrowed less.
void shrink(Layout& layout, const std::vector<int>& least, int width) {
  const auto spare = [&](size_t column) {
    return (layout.widths[column] - least[column]) * (column == 0 ? 2 : 3);
  };
  for (const size_t column : layout.columns) {
    layout.widths[column] = std::min(layout.widths[column], std::max(width, least[column]));
  }
  while (layout.total() > width) {
    const size_t column = std::ranges::max(layout.columns, {}, spare);
    if (spare(column) <= 0) return;
    --layout.widths[column];
  }
}

std::vector<Layout> plan_parts(const Table& table, int width) {
  const std::vector<int> natural = measure(table, INT32_MAX / 2);
  const std::vector<int> least = measure(table, shortest_name);
  Layout whole{.columns = std::vector<size_t>(table.columns.size()), .widths = natural};
  std::iota(whole.columns.begin(), whole.columns.end(), 0);
  if (whole.total() > width) whole.gap = 1;
  shrink(whole, least, width);
  if (whole.total() > width) {
    std::erase_if(whole.columns,
                  [&](size_t column) { return table.columns[column].kind == Kind::bar; });
  }
  if (whole.total() <= width) return {whole};

  const Layout first_column_alone{.columns = {0}, .widths = measure(table, width / 4)};
  std::vector<Layout> parts = {first_column_alone};
  for (const size_t column : whole.columns) {
    if (column == 0) continue;
    const int added = parts.back().gap + parts.back().widths[column];
    if (parts.back().columns.size() > 1 && parts.back().total() + added > width) {
      parts.push_back(first_column_alone);
    }
    parts.back().columns.push_back(column);
  }
  return parts;
}

// The rows, with their names and labels cut to the widths of the layout.
std::vector<TableRow> fit_rows(const Table& table, const Layout& layout) {
  std::vector<TableRow> rows = table.rows;
  for (const size_t column : layout.columns) {
    const Kind kind = table.columns[column].kind;
    if (kind != Kind::name && kind != Kind::label) continue;
    std::vector<analyze::LongName> names;
    names.reserve(rows.size());
    for (const TableRow& row : table.rows) {
      names.push_back({row.cells[column], layout.widths[column] - indent_of(row, column)});
    }
    std::vector<std::string> shown = analyze::shorten_apart(
        names,
        {display_width, kind == Kind::name ? keep_both_ends : keep_start, kind == Kind::label});
    for (size_t index = 0; index < rows.size(); ++index)
      rows[index].cells[column] = std::move(shown[index]);
  }
  return rows;
}

std::string draw_row(const Table& table, const Layout& layout, const TableRow& row,
                     bool has_color) {
  constexpr Ink inks[] = {Ink::plain, Ink::bold, Ink::faint};
  std::string line;
  int blanks = 0;  // Written only before the next text, so that no line ends in blanks.
  for (const size_t column : layout.columns) {
    const Kind kind = table.columns[column].kind;
    const int room = layout.widths[column] - indent_of(row, column);
    std::string text = row.cells[column];
    if (kind == Kind::number) blanks += room - display_width(text);
    int after = kind == Kind::number ? 0 : room - display_width(text);
    for (; text.ends_with(' '); ++after) text.pop_back();
    if (column == 0) line += paint(row.branches, Ink::faint, has_color);
    if (!text.empty()) {
      line.append(std::exchange(blanks, 0), ' ');
      line += paint(text, kind == Kind::bar ? Ink::blue : inks[static_cast<size_t>(row.style)],
                    has_color);
    }
    blanks += after + layout.gap;
  }
  return line + "\n";
}

}  // namespace

std::string draw_table(Table table, int width, bool has_color) {
  TableRow headings{.style = TableRow::Style::strong};
  for (Column& column : table.columns) {
    column.heading = printable(column.heading);
    headings.cells.push_back(column.heading);
  }
  for (TableRow& row : table.rows) {
    for (std::string& cell : row.cells) cell = printable(cell);
  }
  std::string text;
  for (const Layout& part : plan_parts(table, width)) {
    if (!text.empty()) text += "\n";
    text += draw_row(table, part, headings, has_color);
    for (const TableRow& row : fit_rows(table, part)) text += draw_row(table, part, row, has_color);
  }
  return text;
}

}  // namespace layerprof::report
