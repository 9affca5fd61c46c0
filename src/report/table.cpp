#include "report/table.h"

#include <algorithm>

namespace layerprof::report {

void Table::drop_empty_columns() {
  for (TableRow& row : rows) row.cells.resize(columns.size());
  for (auto column = std::ssize(columns) - 1; column > 0; --column) {
    const auto is_empty = [column](const TableRow& row) { return row.cells[column].empty(); };
    if (!std::ranges::all_of(rows, is_empty)) continue;
    columns.erase(columns.begin() + column);
    for (TableRow& row : rows) row.cells.erase(row.cells.begin() + column);
  }
}

}  // namespace layerprof::report
