#include "import/text/grid.h"

#include <algorithm>

#include "platform/text.h"

namespace layerprof::import {
namespace {

constexpr size_t npos = std::string_view::npos;
constexpr char aligned = ' ';  // Stands for two blanks or more.

// Takes the cell that starts `line` off it, with the delimiter after it.
std::string take_cell(std::string_view& line, char delimiter) {
  std::string cell;
  const size_t start = line.find_first_not_of(' ');
  if (start != npos && line[start] == '"' && delimiter != '|' &&
      line.find('"', start + 1) != npos) {
    for (line.remove_prefix(start + 1); !line.empty(); line.remove_prefix(1)) {
      if (line.starts_with('"')) {
        line.remove_prefix(1);
        if (!line.starts_with('"')) break;
      }
      cell += line.front();
    }
  }
  size_t end = delimiter == aligned ? line.find("  ") : line.find(delimiter);
  while (delimiter == '|' && end != npos && end > 0 && line[end - 1] == '\\') {
    (cell += line.substr(0, end - 1)) += '|';
    line.remove_prefix(end + 1);
    end = line.find(delimiter);
  }
  cell += line.substr(0, end);
  line = end == npos ? std::string_view() : line.substr(end + 1);
  if (delimiter == aligned) line = trim(line);

  std::string_view plain = trim(cell);
  for (const std::string_view markup : {"**", "`"}) {
    if (delimiter != '|' || plain.size() <= 2 * markup.size()) break;
    if (!plain.starts_with(markup) || !plain.ends_with(markup)) continue;
    plain = plain.substr(markup.size(), plain.size() - 2 * markup.size());
  }
  return std::string(plain);
}

Cells split_row(std::string_view line, char delimiter) {
  if (delimiter == '|' || delimiter == aligned) line = trim(line);
  if (delimiter == '|' && line.starts_with('|')) line.remove_prefix(1);
  Cells cells;
  while (!line.empty()) cells.push_back(take_cell(line, delimiter));
  while (!cells.empty() && cells.back().empty()) cells.pop_back();
  return cells;
}

bool is_blank_or_rule(std::string_view line) {
  return line.find_first_not_of("-=+|:,;\" \t") == npos;
}

bool is_row_of_units(const Cells& cells) {
  return std::ranges::all_of(cells, [](const std::string& cell) {
    return is_unknown(cell) || cell == "%" || unit_digits(cell);
  });
}

// "Layer Name", "layer_name" and "layerName (id)" are one heading.
std::string bare(std::string_view heading) {
  std::string plain = to_lower(heading.substr(0, heading.find_first_of("([")));
  std::erase_if(plain, [](char letter) { return letter == ' ' || letter == '_'; });
  return plain;
}

// A cell in quotes may have a line break in it. Advances `index` over the lines that it joins.
std::string whole_row(const PastedText& text, const std::vector<size_t>& lines, size_t& index) {
  constexpr size_t most_lines = 5;
  const auto is_open = [](const std::string& row) { return std::ranges::count(row, '"') % 2 == 1; };
  std::string row = text.lines[lines[index]];
  for (size_t last = index + 1; is_open(row) && last < std::min(index + most_lines, lines.size());
       ++last) {
    row += " " + text.lines[lines[last]];
    if (is_open(row)) continue;
    index = last;
    return row;
  }
  return text.lines[lines[index]];
}

}  // namespace

std::optional<size_t> Grid::column(std::initializer_list<std::string_view> names) const {
  for (const std::string_view name : names) {
    for (size_t index = 0; index < headings.size(); ++index) {
      if (bare(headings[index]) == bare(name) && !contains(headings[index], "%")) return index;
    }
  }
  return std::nullopt;
}

std::vector<Grid> find_grids(const PastedText& text, const HeaderTest& is_header) {
  std::vector<size_t> filled;
  for (size_t line = 0; line < text.lines.size(); ++line) {
    if (!is_blank_or_rule(text.lines[line])) filled.push_back(line);
  }
  std::vector<Grid> grids;
  char delimiter = 0;
  const auto starts_table = [&](const std::string& line, const std::string& next) {
    for (const char candidate : {'|', '\t', ';', ',', aligned}) {
      if (line.find(candidate) == npos) continue;
      Grid grid{.heading_line = line, .headings = split_row(line, candidate)};
      if (grid.headings.size() < 2 || !is_header(grid, split_row(next, candidate))) continue;
      // A table that is printed page by page repeats its headings.
      const bool goes_on =
          !grids.empty() && grids.back().headings == grid.headings &&
          (grids.back().rows.empty() || !contains(next, grids.back().rows.front().cells[0]));
      if (!goes_on) grids.push_back(std::move(grid));
      delimiter = candidate;
      return true;
    }
    return false;
  };
  for (size_t index = 0; index < filled.size(); ++index) {
    const std::string& line = text.lines[filled[index]];
    const bool is_first_row = !grids.empty() && grids.back().rows.empty();
    const bool has_units = is_first_row && is_row_of_units(split_row(line, delimiter));
    if (size_t next = index + 1;
        !has_units && next < filled.size() && starts_table(line, whole_row(text, filled, next))) {
      continue;
    }
    if (grids.empty()) continue;
    GridRow row{.line = filled[index],
                .cells = split_row(whole_row(text, filled, index), delimiter)};
    if (row.cells.size() < 2 && (delimiter == aligned || line.find(delimiter) == npos)) continue;
    row.is_ragged = row.cells.size() > grids.back().headings.size();
    row.cells.resize(std::max(row.cells.size(), grids.back().headings.size()));
    grids.back().rows.push_back(std::move(row));
  }
  return grids;
}

void take_units(const Cells& row, ColumnUnits& units) {
  if (units.empty()) units.resize(row.size());
  for (size_t column = 0; column < units.size(); ++column) {
    if (const std::optional<int> unit = unit_in_heading(row[column])) units[column] = unit;
  }
}

DecimalMark find_decimal_mark(const PastedText& text, const Grid& grid,
                              const std::vector<size_t>& columns) {
  DecimalMarkFinder finder(text.name);
  for (const GridRow& row : grid.rows) {
    for (const size_t column : columns) {
      const std::string_view cell = row.cells[column];
      finder.add(row.line, trim(cell.substr(0, cell.find("±"))));
    }
  }
  return finder.mark();
}

bool is_unknown(std::string_view cell) {
  constexpr std::string_view spellings[] = {"",    "-",    "--", "–",   "—",    "?",
                                            "n/a", "#n/a", "na", "nan", "none", "null"};
  return std::ranges::count(spellings, to_lower(cell)) > 0;
}

}  // namespace layerprof::import
