#include "import/nvidia/gpu_columns.h"

#include <fmt/format.h>

#include <algorithm>

#include "platform/error.h"
#include "platform/text.h"

namespace layerprof::import {

Column name_column(const Grid& grid) {
  return grid.column({"name", "operation", "kernel name", "range"});
}

Column calls_column(const Grid& grid) {
  return grid.column({"num calls", "instances", "calls", "count", "operations"});
}

Column total_column(const Grid& grid) { return grid.column({"total time", "time"}); }

TimeReader::TimeReader(const std::string& file, Grid& grid) {
  take_units(grid.headings, units_);
  const bool has_row_of_units =
      !grid.rows.empty() && grid.rows.front().cells[*name_column(grid)].empty() &&
      std::ranges::none_of(grid.rows.front().cells, [](auto& cell) { return is_time(cell, 0); });
  if (has_row_of_units) {
    take_units(grid.rows.front().cells, units_);
    refuse_unknown_unit(file, grid);
    grid.rows.erase(grid.rows.begin());
  }
  std::vector<size_t> columns;
  for (size_t column = 0; column < units_.size(); ++column) {
    if (units_[column] || contains(grid.headings[column], "%")) columns.push_back(column);
  }
  mark_ = find_decimal_mark(file, grid, columns);
}

void TimeReader::refuse_unknown_unit(const std::string& file, const Grid& grid) const {
  const GridRow& row = grid.rows.front();
  for (const Column column :
       {total_column(grid), grid.column({"start"}), grid.column({"duration"})}) {
    if (!column || units_[*column] || is_unknown(row.cells[*column])) continue;
    throw Error(fmt::format("{}, line {}: '{}' is no unit of time; write s, ms, us or ns", file,
                            row.line->number, row.cells[*column]));
  }
}

}  // namespace layerprof::import
