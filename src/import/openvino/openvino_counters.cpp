// The performance counters that OpenVINO's benchmark_app saves.
#include "import/builders/summary_builder.h"
#include "import/reader.h"
#include "import/text/grid.h"
#include "platform/text.h"

namespace layerprof::import {
namespace {

bool is_header(const Grid& grid, const Cells&) {
  return grid.column({"layername"}) && grid.column({"execstatus"}) && grid.column({"realtime"});
}

Profiles read(Input& input) {
  const PastedText& text = input.text();
  Profiles profiles;
  for (const Grid& grid : find_grids(text, is_header)) {
    const size_t times = *grid.column({"realtime"});
    const std::optional<int> unit =
        unit_in_heading(grid.headings[times]).value_or(millisecond_digits);
    const DecimalMark mark = find_decimal_mark(text, grid, {times});
    SummaryBuilder builder("openvino", "OpenVINO");
    for (const GridRow& row : grid.rows) {
      const auto cell = [&](std::string_view heading) {
        const std::optional<size_t> column = grid.column({heading});
        return column ? std::string_view(row.cells[*column]) : "";
      };
      const std::string status = to_lower(cell("execstatus"));
      const std::optional<profile::Nanoseconds> time = parse_time(row.cells[times], unit, mark);
      if (status.empty()) {
        if (to_lower(cell("layername")) == "total") builder.context().totals.run_time = time;
      } else if (!time || row.is_ragged) {
        builder.skip(row.line);
      } else if (status.ends_with("executed") ||
                 *time > 0) {  // The rest were fused or folded away.
        std::vector<std::string_view> sources;
        if (cell("layertype") != "Reorder") sources = {cell("layername")};
        builder.add_node(cell("layername"), cell("layertype"), cell("exectype"), sources, *time);
      }
    }
    if (!builder.is_empty()) profiles.push_back(std::move(builder).finish());
  }
  return profiles;
}

Confidence recognize(Input& input) {
  return certain_if(!find_grids(input.text(), is_header).empty());
}

}  // namespace

Reader openvino_counters_reader() { return {Form::text, recognize, read}; }

}  // namespace layerprof::import
