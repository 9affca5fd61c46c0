// What `ncu --csv` prints. It has a row for each metric of each launch or, with `--page raw`, a row
// for each launch and a column for each metric.
#include <algorithm>
#include <map>

#include "import/nvidia/ncu_launches.h"
#include "platform/text.h"

namespace layerprof::import {
namespace {

Column kernel_column(const Grid& grid) { return grid.column({"kernel name"}); }
Column metric_column(const Grid& grid) { return grid.column({"metric name"}); }
Column value_column(const Grid& grid) { return grid.column({"metric value", "average"}); }

bool is_duration(const std::string& heading) { return heading.starts_with("gputimeduration"); }

bool is_table(const Grid& grid, const Cells&) {
  if (!kernel_column(grid)) return false;
  return (metric_column(grid) && grid.column({"metric unit"}) && value_column(grid)) ||
         std::ranges::any_of(grid.bare_headings, is_duration);
}

GridKind wanted_tables() {
  return {.has_headings = is_table,
          .keywords = {"kernel name", "kernel_name", "kernelname"},
          .joins_pages = false,
          .keeps_totals = false};
}

// Reads the tables of one recording.
class RecordingReader {
 public:
  explicit RecordingReader(Input& input) : launches_(input) {}

  void read(const Grid& grid) {
    launches_.builder().note_left_out(grid);
    if (metric_column(grid)) {
      read_rows_of_metrics(grid);
    } else {
      read_rows_of_launches(grid);
    }
  }

  void finish(Profiles& profiles) && { std::move(launches_).finish(profiles); }

 private:
  void read_rows_of_metrics(const Grid& grid) {
    const Column id = grid.column({"id"});
    const Column kernel = kernel_column(grid);
    const Column name = metric_column(grid);
    const Column unit = grid.column({"metric unit"});
    const Column mean = value_column(grid);
    const Column least = grid.column({"minimum"});
    const Column most = grid.column({"maximum"});
    const Column calls = grid.column({"invocations"});
    // A summary has no ids. It has a group of rows for each size of a kernel's launch.
    const Column identity[] = {id,
                               kernel,
                               grid.column({"process id"}),
                               grid.column({"device"}),
                               grid.column({"grid size"}),
                               grid.column({"block size"})};
    for (const GridRow& row : grid.rows) {
      if (row.is_ragged) {
        launches_.builder().skip(*row.line);
        continue;
      }
      if (row.cell(name).empty()) continue;  // A rule's advice, or the program's own output.
      std::string key;
      for (const Column column : identity) (key += row.cell(column)) += '\n';
      const std::optional<NcuMetric> metric = ncu_metric_named(row.cell(name));
      const auto [entry, is_new] = numbers_.try_emplace(std::move(key));
      const bool is_launched_again = !is_new && !id && !calls && metric == NcuMetric::duration &&
                                     launches_.has(entry->second, *metric);
      if (is_new || is_launched_again) {
        const double count = calls ? parse_whole_count(row.cell(calls)).value_or(0) : 1;
        entry->second = launches_.start(row.cell(kernel), count, *row.line);
      }
      if (!metric) continue;
      const auto text = [&row](Column column) { return std::string(row.cell(column)); };
      launches_.set(entry->second, *metric,
                    {text(unit), text(mean), text(least), text(most), row.line->number});
    }
  }

  void read_rows_of_launches(const Grid& grid) {
    const Column kernel = kernel_column(grid);
    std::vector<std::pair<size_t, NcuMetric>> metrics;
    for (size_t column = 0; column < grid.headings.size(); ++column) {
      const auto metric = ncu_metric_named(grid.bare_headings[column]);
      if (metric) metrics.emplace_back(column, *metric);
    }
    for (const GridRow& row : grid.rows) {
      const auto has_value = [&row](const auto& metric) {
        return !row.cells[metric.first].empty();
      };
      const auto has_unit = [&row](const auto& metric) {
        return unit_digits(row.cells[metric.first]).has_value();
      };
      if (row.cell(kernel).empty() && std::ranges::any_of(metrics, has_unit)) {
        units_ = row.cells;
      } else if (row.is_ragged) {
        launches_.builder().skip(*row.line);
      } else if (!row.cell(kernel).empty() || std::ranges::any_of(metrics, has_value)) {
        const size_t launch = launches_.start(row.cell(kernel), 1, *row.line);
        for (const auto& [column, metric] : metrics) {
          launches_.set(launch, metric,
                        {.unit = std::string(unit_of(grid, column)),
                         .mean = row.cells[column],
                         .line = row.line->number});
        }
      }
    }
  }

  // It is in the row below the headings, or in brackets: "gpu__time_duration.sum [us]".
  std::string_view unit_of(const Grid& grid, size_t column) const {
    constexpr size_t longest_unit = 32;
    const std::string_view heading = grid.headings[column];
    const size_t open = heading.substr(0, 256).find_first_of("([");
    if (open == heading.npos) {
      return column < units_.size() ? std::string_view(units_[column]).substr(0, longest_unit) : "";
    }
    return heading.substr(open + 1, std::min(heading.size() - open - 2, longest_unit));
  }

  NcuLaunches launches_;
  std::map<std::string, size_t> numbers_;  // Of the launches, by the cells that tell them apart.
  Cells units_;
};

// The cells that say which metric of which launch a table starts with.
Cells start_of(const Grid& grid) {
  const Column kernel = kernel_column(grid);
  for (const GridRow& row : grid.rows) {
    if (row.cell(kernel).empty()) continue;
    return {std::string(row.cell(grid.column({"id"}))), std::string(row.cell(metric_column(grid))),
            std::string(row.cell(grid.column({"metric unit"})))};
  }
  return {};
}

// Headings may be repeated for each page. Another recording starts as the first one did.
Profiles read_ncu_csv(Input& input) {
  Profiles profiles;
  const std::vector<Grid> grids = find_grids(input, input.text().lines, wanted_tables());
  for (auto grid = grids.begin(); grid != grids.end();) {
    RecordingReader reader(input);
    const Cells start = start_of(*grid);
    const Cells& headings = grid->headings;
    do {
      reader.read(*grid++);
    } while (grid != grids.end() && grid->headings == headings && start_of(*grid) != start);
    std::move(reader).finish(profiles);
  }
  return profiles;
}

Confidence recognize_ncu_csv(Input& input) { return certain_if(has_grid(input, wanted_tables())); }

}  // namespace

Reader ncu_csv_reader() { return {Form::text, recognize_ncu_csv, read_ncu_csv}; }

}  // namespace layerprof::import
