// A table whose cells are set apart by commas, semicolons, tabs, bars or runs of blanks.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "import/text/pasted_text.h"
#include "import/text/quantities.h"

namespace layerprof::import {

using Cells = std::vector<std::string>;

struct GridRow {
  size_t line = 0;         // Counting from 0.
  Cells cells;             // At least as many as there are headings.
  bool is_ragged = false;  // It has more cells than the table has columns.
};

struct Grid {
  std::string heading_line;
  Cells headings;
  std::vector<GridRow> rows;  // Without blank rows, rules and captions.

  // The first column whose heading, less its case and any unit in brackets, is one of `names`.
  std::optional<size_t> column(std::initializer_list<std::string_view> names) const;
};

// Says whether a row is the headings of a table. It also gets the row after it.
using HeaderTest = std::function<bool(const Grid& headings, const Cells& next)>;

// Each table runs from a row that passes the test to the next such row.
std::vector<Grid> find_grids(const PastedText& text, const HeaderTest& is_header);

// Each column's unit of time, if it has one.
using ColumnUnits = std::vector<std::optional<int>>;

// Takes those that a row names: first the headings, and then any row of units below them.
void take_units(const Cells& row, ColumnUnits& units);

// The decimal mark of these columns. Throws an Error that names the cell if there is no telling.
DecimalMark find_decimal_mark(const PastedText& text, const Grid& grid,
                              const std::vector<size_t>& columns);

// Whether a cell is empty, or says that the value is not known.
bool is_unknown(std::string_view cell);

}  // namespace layerprof::import
