// The performance counters that OpenVINO's benchmark_app saves.
#include "import/openvino/openvino_nodes.h"
#include "import/reader.h"
#include "import/text/grid.h"
#include "platform/text.h"

namespace layerprof::import {
namespace {

bool is_header(const Grid& grid, const Cells&) {
  return grid.column({"layername"}) && grid.column({"execstatus"}) && grid.column({"realtime"});
}

GridKind wanted_tables() { return {is_header, {"status"}}; }

Profiles read_openvino_counters(Input& input) {
  Profiles profiles;
  for (const Grid& grid : find_grids(input, input.text().lines, wanted_tables())) {
    const size_t times = *grid.column({"realtime"});
    const std::optional<int> unit =
        unit_in_heading(grid.headings[times]).value_or(millisecond_digits);
    const DecimalMark mark = find_decimal_mark(input.name(), grid, {times});
    SummaryBuilder builder(input, "openvino", "OpenVINO");
    const auto types = grid.column({"layertype"});
    const auto kernels = grid.column({"exectype"});
    const size_t names = *grid.column({"layername"});
    const size_t statuses = *grid.column({"execstatus"});
    builder.note_left_out(grid);
    for (const GridRow& row : grid.rows) {
      const std::string& name = row.cells[names];
      const std::string status = to_lower(row.cells[statuses]);
      const std::optional<profile::Nanoseconds> time = parse_time(row.cells[times], unit, mark);
      if (status.empty() && to_lower(name) == "total") {
        builder.context().totals.run_time = time;
      } else if (!time || row.is_ragged) {
        if (!status.empty()) builder.skip(*row.line);
      } else {
        add_openvino_node(
            {name, row.cell(types), row.cell(kernels), status.ends_with("executed"), *time},
            builder);
      }
    }
    if (!builder.is_empty()) profiles.push_back(std::move(builder).finish());
  }
  return profiles;
}

Confidence recognize_openvino_counters(Input& input) {
  return certain_if(has_grid(input, wanted_tables()));
}

}  // namespace

Reader openvino_counters_reader() {
  return {Form::text, recognize_openvino_counters, read_openvino_counters};
}

}  // namespace layerprof::import
