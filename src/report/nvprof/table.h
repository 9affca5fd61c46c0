// Writes one of nvprof's tables, as text or as CSV, a row at a time.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "report/nvprof/figures.h"
#include "report/nvprof/nvprof.h"

namespace layerprof::report::nvprof {

struct Column {
  std::string_view heading;
  int width = 8;
  const Scale* scale = nullptr;
  bool is_percent = false;
};

struct Percent {
  double value = 0;
};

// Empty, a quantity on its column's scale, a percentage, a count, or a text (quoted in CSV).
using Cell = std::variant<std::monostate, double, Percent, int64_t, std::string>;
using Row = std::vector<Cell>;

class TableWriter {
 public:
  TableWriter(std::vector<Column> columns, const Layout& layout, std::string& out);

  // Call it for each row first. Each column then gets the unit that suits its largest value.
  void choose_units_by(const Row& row);

  void write_headings();
  void write(const Row& row);

 private:
  bool has_unit_row() const { return layout_.csv || layout_.unit != TimeUnit::by_value; }
  std::string format(size_t column, const Cell& cell) const;
  void write_line(const auto& text_of);

  std::vector<Column> columns_;
  std::vector<size_t> units_;
  const Layout& layout_;
  std::string& out_;
};

}  // namespace layerprof::report::nvprof
