#include "report/nvprof/table.h"

#include <fmt/format.h>

#include <algorithm>

#include "report/terminal_text.h"

namespace layerprof::report::nvprof {
namespace {

// nvprof leaves a quote in a name as it is, which is not valid CSV.
std::string quote(std::string_view text) {
  std::string quoted = "\"";
  for (const char character : text) quoted.append(character == '"' ? 2 : 1, character);
  return quoted + '"';
}

}  // namespace

TableWriter::TableWriter(std::vector<Column> columns, const Layout& layout, std::string& out)
    : columns_(std::move(columns)), units_(columns_.size(), 0), layout_(layout), out_(out) {}

void TableWriter::choose_units_by(const Row& row) {
  for (size_t column = 0; column < columns_.size(); ++column) {
    const double* const value = std::get_if<double>(&row[column]);
    if (value == nullptr) continue;
    units_[column] = std::max(units_[column], columns_[column].scale->unit_for(*value));
  }
}

void TableWriter::write_line(const auto& text_of) {
  for (size_t column = 0; column < columns_.size(); ++column) {
    if (column > 0) out_ += layout_.csv ? "," : "  ";
    fmt::format_to(std::back_inserter(out_), "{:>{}}", text_of(column),
                   layout_.csv ? 0 : columns_[column].width);
  }
  out_.erase(out_.find_last_not_of(' ') + 1) += '\n';
}

void TableWriter::write_headings() {
  for (size_t column = 0; column < columns_.size(); ++column) {
    if (columns_[column].scale == &time_scale && layout_.unit <= TimeUnit::s) {
      units_[column] = static_cast<size_t>(layout_.unit);
    }
  }
  write_line([&](size_t column) {
    const std::string_view heading = columns_[column].heading;
    return layout_.csv ? quote(heading) : std::string(heading);
  });
  if (!has_unit_row()) return;
  write_line([&](size_t column) -> std::string_view {
    if (const Scale* const scale = columns_[column].scale) return scale->units[units_[column]];
    return columns_[column].is_percent ? "%" : "";
  });
}

std::string TableWriter::format(size_t column, const Cell& cell) const {
  if (const auto* const value = std::get_if<double>(&cell)) {
    const Scale& scale = *columns_[column].scale;
    const int width = columns_[column].width;
    if (layout_.csv) return format_for_csv(scale, *value, units_[column]);
    return has_unit_row() ? format_in_unit(scale, *value, units_[column], width)
                          : format_with_unit(scale, *value, width);
  }
  if (const auto* const share = std::get_if<Percent>(&cell)) {
    if (layout_.csv) return fmt::format("{:.6f}", share->value);
    return fmt::format("{:.2f}{}", share->value, has_unit_row() ? "" : "%");
  }
  if (const auto* const count = std::get_if<int64_t>(&cell)) return std::to_string(*count);
  if (const auto* const text = std::get_if<std::string>(&cell)) {
    return layout_.csv ? quote(printable(*text)) : printable(*text);
  }
  return layout_.csv ? "" : "-";
}

void TableWriter::write(const Row& row) {
  write_line([&](size_t column) { return format(column, row[column]); });
}

}  // namespace layerprof::report::nvprof
