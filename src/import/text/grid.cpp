#include "import/text/grid.h"

#include <algorithm>

#include "platform/text.h"

namespace layerprof::import {
namespace {

using profile::ReadLimits;

constexpr char aligned = ' ';  // As a delimiter, it stands for two blanks or more.
// With more, a line is taken for no table's headings. Nsight Compute has thousands of metrics.
constexpr size_t most_columns = 8000;

size_t find_delimiter(std::string_view line, char delimiter, size_t from = 0) {
  return delimiter == aligned ? line.find("  ", from) : line.find(delimiter, from);
}

// As in "add<float, 2>(int*, int)". A name that was cut short may never close its brackets.
size_t find_delimiter_outside_brackets(std::string_view line, char delimiter) {
  int depth = 0;
  for (size_t place = 0; place < line.size(); ++place) {
    const std::string_view symbol = line.substr(place, 1);
    if (contains("(<[{", symbol)) ++depth;
    if (contains(")>]}", symbol) && depth > 0) --depth;
    if (depth == 0 && find_delimiter(line.substr(place, 2), delimiter) == 0) return place;
  }
  return std::string_view::npos;
}

// Takes the quoted text that starts `line` off it, if there is any.
std::string take_quoted(std::string_view& line) {
  std::string text;
  const size_t start = line.find_first_not_of(' ');
  if (start == std::string_view::npos || line[start] != '"' ||
      line.find('"', start + 1) == std::string_view::npos)
    return text;
  for (line.remove_prefix(start + 1); !line.empty(); line.remove_prefix(1)) {
    if (line.starts_with('"')) {
      line.remove_prefix(1);
      if (!line.starts_with('"')) break;
    }
    text += line.front();
  }
  return text;
}

std::string_view without_emphasis(std::string_view cell) {
  for (const std::string_view markup : {"**", "`"}) {
    if (cell.size() > 2 * markup.size() && cell.starts_with(markup) && cell.ends_with(markup)) {
      cell = cell.substr(markup.size(), cell.size() - 2 * markup.size());
    }
  }
  return cell;
}

// Takes the cell that starts `line` off it, with the delimiter after it.
std::string take_cell(std::string_view& line, char delimiter, bool keeps_brackets_whole) {
  std::string cell = delimiter == '|' ? "" : take_quoted(line);
  size_t end = keeps_brackets_whole ? find_delimiter_outside_brackets(line, delimiter)
                                    : find_delimiter(line, delimiter);
  while (delimiter == '|' && end != std::string_view::npos && end > 0 && line[end - 1] == '\\') {
    (cell += line.substr(0, end - 1)) += '|';
    line.remove_prefix(end + 1);
    end = line.find(delimiter);
  }
  cell += line.substr(0, end);
  line = end == std::string_view::npos ? std::string_view() : line.substr(end + 1);
  if (delimiter == aligned) line = trim(line);
  return std::string(delimiter == '|' ? without_emphasis(trim(cell)) : trim(cell));
}

Cells split_cells(std::string_view line, char delimiter, bool keeps_brackets_whole) {
  if (delimiter == '|' || delimiter == aligned) line = trim(line);
  if (delimiter == '|' && line.starts_with('|')) line.remove_prefix(1);
  Cells cells;
  while (!line.empty() && cells.size() <= most_columns) {
    cells.push_back(take_cell(line, delimiter, keeps_brackets_whole));
  }
  while (!cells.empty() && cells.back().empty()) cells.pop_back();
  return cells;
}

// Where each column starts, if the line underlines the columns one by one: "-----  ---  ----".
std::vector<size_t> find_column_starts(std::string_view line) {
  std::vector<size_t> starts;
  if (line.find_first_not_of("- ") != std::string_view::npos) return starts;
  for (const std::string_view dashes : words_of(line))
    starts.push_back(dashes.data() - line.data());
  return starts;
}

// Returns nothing unless a blank comes before each column.
std::optional<Cells> cut_at_columns(std::string_view line, const std::vector<size_t>& starts) {
  Cells cells;
  for (size_t column = 1, place = 0; column < starts.size() && !line.empty(); ++column) {
    const std::string_view before = line;
    for (; place < starts[column] && !line.empty(); ++place) take_character(line);
    const std::string_view cell = before.substr(0, before.size() - line.size());
    if (!line.empty() && !cell.ends_with(' ')) return std::nullopt;
    cells.emplace_back(trim(cell));
  }
  cells.emplace_back(trim(line));
  while (!cells.empty() && cells.back().empty()) cells.pop_back();
  return cells;
}

bool is_row_of_units(const Cells& cells) {
  return std::ranges::all_of(cells, [](const std::string& cell) {
    return is_unknown(cell) || cell == "%" || unit_digits(cell);
  });
}

// "Layer Name", "layer_name" and "layerName (id)" are one heading.
std::string bare(std::string_view heading) {
  return squeezed(heading.substr(0, heading.find_first_of("([")));
}

// "12.5", "3 ms", "40%" or "7KB", but not "0.conv" or "2nd layer".
bool is_figure(const std::string& cell) {
  if (cell.empty() || !contains("0123456789.+-", cell.substr(0, 1))) return false;
  const std::string_view number = std::string_view(cell).substr(0, cell.find("±"));
  return is_time(number, 0) || is_time(number.substr(0, number.find_first_of("%KMGB")), 0);
}

bool is_total(const GridRow& row) {
  const auto first = std::ranges::find_if_not(row.cells, &std::string::empty);
  return first != row.cells.end() && (*first == "Total" || *first == "TOTAL");
}

class GridFinder {
 public:
  GridFinder(Input& input, Lines lines, const GridKind& kind)
      : limits_(input.limits()), lines_(lines), kind_(kind) {}

  bool finds_any() {
    for (size_t index = 0; index < lines_.size(); ++index) {
      if (starts_table(index)) return true;
    }
    return false;
  }

  std::vector<Grid> find_all() && {
    for (size_t index = 0; index < lines_.size(); ++index) {
      has_gap_ = has_gap_ || lines_[index].follows_blank_line;
      if (is_rule(lines_[index].text)) continue;
      if (!has_units_below_headings(index) && starts_table(index)) continue;
      if (!grids_.empty()) index = add_row(index);
    }
    for (Grid& grid : grids_) {
      if (!kind_.keeps_totals && grid.rows.size() > 1 && is_total(grid.rows.back()))
        grid.rows.pop_back();
    }
    return std::move(grids_);
  }

 private:
  Cells split(std::string_view line, char delimiter, bool keeps_brackets_whole = false) {
    Cells cells = split_cells(line, delimiter, keeps_brackets_whole);
    limits_.count(ReadLimits::cells, cells.size());
    return cells;
  }

  // The next line that is no rule. Rules come two or three together at most.
  size_t next_line(size_t index) const {
    const size_t last = std::min(index + 16, lines_.size() - 1);
    ++index;
    while (index < last && is_rule(lines_[index].text)) ++index;
    return index;
  }

  // A cell in quotes may have a line break in it. Advances `index` over the lines that it joins.
  std::string whole_row(size_t& index) const {
    constexpr size_t most_lines = 5;
    if (index >= lines_.size()) return "";
    const auto is_open = [](const std::string& row) {
      return std::ranges::count(row, '"') % 2 == 1;
    };
    std::string row(lines_[index].text);
    const size_t end = std::min(index + most_lines, lines_.size());
    for (size_t last = index + 1; last < end && is_open(row); ++last) {
      (row += ' ') += lines_[last].text;
      if (is_open(row)) continue;
      index = last;
      return row;
    }
    return std::string(lines_[index].text);
  }

  bool has_units_below_headings(size_t index) {
    return !grids_.empty() && grids_.back().rows.empty() &&
           is_row_of_units(split(lines_[index].text, delimiter_));
  }

  bool has_keyword(std::string_view line) const {
    if (kind_.keywords.empty()) return true;
    const std::string lower = to_lower(line.substr(0, 1024));
    return std::ranges::any_of(kind_.keywords, [&](auto word) { return contains(lower, word); });
  }

  bool starts_table(size_t index) {
    const Line& line = lines_[index];
    const size_t next = next_line(index);
    if (!has_keyword(line.text)) return false;
    for (const char delimiter : {'|', '\t', ';', ',', aligned}) {
      if (find_delimiter(line.text, delimiter) == std::string_view::npos) continue;
      Grid grid{.heading_line = &line, .headings = split(line.text, delimiter)};
      if (grid.headings.size() < 2 || grid.headings.size() > most_columns) continue;
      if (std::ranges::any_of(grid.headings, is_figure)) {
        if (delimiter == delimiter_) return false;  // It is a row of the table that is open.
        continue;
      }
      std::ranges::transform(grid.headings, std::back_inserter(grid.bare_headings), bare);
      size_t last_of_next = next;
      const Cells first_row = split(whole_row(last_of_next), delimiter);
      if (!kind_.has_headings(grid, first_row)) continue;
      const bool is_underlined = delimiter == aligned && next > index + 1;
      column_starts_ = find_column_starts(is_underlined ? lines_[index + 1].text : "");
      if (!continues_last_table(grid, first_row)) grids_.push_back(std::move(grid));
      delimiter_ = delimiter;
      has_gap_ = is_in_other_table_ = false;
      return true;
    }
    return false;
  }

  // A table that is printed page by page repeats its headings, but not its first row.
  bool continues_last_table(const Grid& grid, const Cells& first_row) const {
    if (!kind_.joins_pages || grids_.empty() || grids_.back().headings != grid.headings)
      return false;
    if (grids_.back().rows.empty()) return true;
    const Cells& known = grids_.back().rows.front().cells;
    const auto name = std::ranges::find_if(
        known, [](const std::string& cell) { return !cell.empty() && !is_figure(cell); });
    return std::ranges::count(first_row, name == known.end() ? known.front() : *name) == 0;
  }

  // Words alone, above a row of figures. A row whose time is a word, such as "failed", looks like
  // that too, so there has to be another sign of a new table.
  bool starts_other_table(const Cells& cells, size_t index) {
    const Grid& grid = grids_.back();
    const auto is_word = [](const std::string& cell) {
      return !is_unknown(cell) && !cell.starts_with('#') && !is_digits(cell.substr(0, 1));
    };
    size_t next = next_line(index);
    if (grid.rows.empty() || next >= lines_.size() || !std::ranges::all_of(cells, is_word)) {
      return false;
    }
    const bool is_underlined = next > index + 1 && !is_rule(lines_[index - 1].text);
    const bool is_set_apart = has_gap_ && !grid.rows.back().follows_gap;
    const bool shares_heading = std::ranges::count(grid.headings, cells.front()) > 0;
    return (is_underlined || is_set_apart || shares_heading) &&
           std::ranges::any_of(split(whole_row(next), delimiter_), is_figure);
  }

  // In an aligned table, a name that is too long for its column may leave just one blank after it.
  void split_overlong_name(std::string_view line, Cells& cells) const {
    const Grid& grid = grids_.back();
    if (delimiter_ != aligned || cells.empty() || cells.size() >= grid.headings.size()) return;
    const std::string_view headings = grid.heading_line->text;
    const size_t first_heading_end = headings.find(grid.headings[0]) + grid.headings[0].size();
    const size_t second_column = headings.find(grid.headings[1], first_heading_end);
    size_t blank = cells[0].rfind(' ');
    if (blank != std::string_view::npos && blank > 0 && unit_digits(cells[0].substr(blank))) {
      blank = cells[0].rfind(' ', blank - 1);
    }
    if (blank == std::string_view::npos || line.find_first_not_of(' ') + blank + 1 < second_column)
      return;
    std::string figure = cells[0].substr(blank + 1);
    if (!is_figure(figure) || (cells.size() == 1 && is_digits(figure))) return;
    cells[0].resize(blank);
    cells.insert(cells.begin() + 1, std::move(figure));
  }

  // Blanks do not show where a cell is empty, or has blanks in it. The underlines do.
  void split_by_underlines(std::string_view line, Cells& cells) const {
    const size_t columns = grids_.back().headings.size();
    if (column_starts_.size() != columns || cells.size() == columns || cells.size() < 2) return;
    if (std::optional<Cells> cut = cut_at_columns(line, column_starts_)) cells = std::move(*cut);
  }

  // A caption may end in a whole number: "Stage 2".
  bool is_broken_row(size_t index) const {
    const std::string_view line = trim(lines_[index].text);
    const std::string last_word(line.substr(line.rfind(' ') + 1));
    const bool is_between_rows =
        !has_gap_ && !is_in_other_table_ && index + 1 < lines_.size() &&
        find_delimiter(lines_[index + 1].text, delimiter_) != std::string_view::npos;
    return is_between_rows && contains(line, " ") && is_figure(last_word) && !is_digits(last_word);
  }

  // Returns the index of the row's last line.
  size_t add_row(size_t index) {
    Grid& grid = grids_.back();
    GridRow row{.line = &lines_[index], .follows_gap = has_gap_};
    const size_t first = index;
    const std::string text = whole_row(index);
    row.cells = split(text, delimiter_);
    if (!has_gap_) split_overlong_name(text, row.cells);
    if (!has_gap_) split_by_underlines(text, row.cells);
    if (row.cells.size() < 2 &&
        (delimiter_ == aligned || text.find(delimiter_) == std::string_view::npos)) {
      if (is_broken_row(first)) grid.broken_rows.push_back(row.line);
      has_gap_ = true;
      return index;
    }
    if (row.cells.size() >= 2 && starts_other_table(row.cells, first)) {
      is_in_other_table_ = true;
    } else if (is_in_other_table_) {
      grid.other_rows.push_back(row.line);
    } else {
      const size_t columns = grid.headings.size();
      // A name that has lost its quotes is cut up at its commas.
      if (row.cells.size() > columns) {
        if (Cells whole = split(text, delimiter_, true); whole.size() == columns) row.cells = whole;
      }
      row.is_ragged = row.cells.size() > columns;
      limits_.count(ReadLimits::cells, columns - std::min(columns, row.cells.size()));
      row.cells.resize(std::max(row.cells.size(), columns));
      row.cells.shrink_to_fit();
      grid.rows.push_back(std::move(row));
    }
    has_gap_ = false;
    return index;
  }

  ReadLimits& limits_;
  Lines lines_;
  const GridKind& kind_;
  std::vector<Grid> grids_;
  char delimiter_ = 0;  // That of the last grid, as are the next.
  std::vector<size_t> column_starts_;
  bool has_gap_ = false;
  bool is_in_other_table_ = false;
};

}  // namespace

std::optional<size_t> Grid::column(std::initializer_list<std::string_view> names) const {
  for (const std::string_view name : names) {
    const std::string wanted = bare(name);
    for (size_t index = 0; index < headings.size(); ++index) {
      if (bare_headings[index] == wanted && !contains(headings[index], "%")) return index;
    }
  }
  return std::nullopt;
}

std::vector<Grid> find_grids(Input& input, Lines lines, const GridKind& kind) {
  return GridFinder(input, lines, kind).find_all();
}

bool has_grid(Input& input, const GridKind& kind) {
  const auto is_in_text = [&](auto word) { return input.text().mentions_in_any_case(word); };
  if (!kind.keywords.empty() && std::ranges::none_of(kind.keywords, is_in_text)) return false;
  return GridFinder(input, input.text().lines, kind).finds_any();
}

Cells split_row(std::string_view line, char delimiter) {
  return split_cells(line, delimiter, false);
}

void take_units(const Cells& row, ColumnUnits& units) {
  if (units.empty()) units.resize(row.size());
  for (size_t column = 0; column < units.size(); ++column) {
    if (const std::optional<int> unit = unit_in_heading(row[column])) units[column] = unit;
  }
}

DecimalMark find_decimal_mark(const std::string& file, const Grid& grid,
                              const std::vector<size_t>& columns) {
  DecimalMarkFinder finder(file);
  for (const GridRow& row : grid.rows) {
    for (const size_t column : columns) {
      const std::string_view cell = row.cells[column];
      finder.add(row.line->number, trim(cell.substr(0, cell.find("±"))));
    }
  }
  return finder.mark();
}

std::string squeezed(std::string_view name) {
  std::string plain = to_lower(name);
  std::erase_if(plain, [](char letter) { return letter == ' ' || letter == '_'; });
  return plain;
}

bool is_unknown(std::string_view cell) {
  constexpr std::string_view spellings[] = {"",    "-",    "--", "–",   "—",    "?",
                                            "n/a", "#n/a", "na", "nan", "none", "null"};
  return cell.size() <= 4 && std::ranges::count(spellings, to_lower(cell)) > 0;
}

}  // namespace layerprof::import
