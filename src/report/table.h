// A table for people: its cells are already text. Plain text and Markdown are drawn from it.
#pragma once

#include <string>
#include <vector>

namespace layerprof::report {

struct Column {
  // When the table is too wide, a `name` is cut at its start or end, a `label` at its end, and a
  // `bar` is left out. A `number` is never touched.
  enum class Kind { name, label, number, bar };

  std::string heading;
  Kind kind = Kind::number;
};

struct TableRow {
  enum class Style { plain, strong, faint };

  std::vector<std::string> cells;
  std::string branches;  // The lines of a tree, drawn before the first cell.
  Style style = Style::plain;
};

struct Table {
  std::vector<Column> columns;
  std::vector<TableRow> rows;
  std::vector<std::string> notes;  // What was left out, and how to see it.

  // Removes the columns in which no row has anything.
  void drop_empty_columns();
};

}  // namespace layerprof::report
