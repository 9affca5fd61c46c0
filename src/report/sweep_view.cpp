#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>

#include "analyze/leading_clock.h"
#include "analyze/tables/roofline.h"
#include "report/figures.h"
#include "report/merged_layers.h"
#include "report/outline.h"
#include "report/selection.h"
#include "report/views.h"

namespace layerprof::report {
namespace {

using analyze::Figure;
using analyze::LayerRow;
using analyze::LeadingClock;
using analyze::Result;
using Reading = analyze::RowTime;

// A row of the table, with a reading for each shape.
struct SweepLine {
  TableRow row;
  std::vector<Reading> readings;
};

// A table need not state its total.
Figure length_of(const Result& result) {
  const Figure whole_ms = LeadingClock(result).whole().mean_ms;
  return whole_ms || result.layers.empty() ? whole_ms : result.layers.front().total_ms;
}

std::vector<SweepLine> layer_lines(std::span<const Result> results, const Options& options,
                                   Table& table) {
  // By share, since the shapes' times differ widely.
  const std::vector<LayerRow> merged = merge_layers(
      results, [](const Result& result) { return std::max(length_of(result).value_or(1), 1e-9); });
  const Outline outline = make_outline(merged, root_name(results.front()), options);
  if (outline.is_folded && !options.depth) table.notes.emplace_back(folded_note);
  std::vector<SweepLine> lines;
  for (const OutlineRow& row : outline.rows) {
    std::string name = row.name;
    for (const std::string& absorbed : merged[row.layers.front()].absorbed) {
      if (!row.is_rest) name += " +" + absorbed;
    }
    lines.push_back({{.cells = {name}, .branches = row.branches}});
  }
  for (const Result& result : results) {
    std::map<std::string_view, const LayerRow*> by_path;
    for (const LayerRow& layer : result.layers) by_path[layer.path] = &layer;
    for (size_t index = 0; index < lines.size(); ++index) {
      Reading& reading = lines[index].readings.emplace_back();
      for (const int id : outline.rows[index].layers) {
        const auto layer = by_path.find(merged[id].path);
        if (layer == by_path.end()) continue;
        const Reading total = LeadingClock(result).total(*layer->second);
        analyze::accumulate(reading.mean_ms, total.mean_ms);
        if (!outline.rows[index].is_rest) reading.stddev_ms = total.stddev_ms;
      }
    }
  }
  return lines;
}

// A copy of a row by which it is ranked. Its times are never printed.
template <typename Row>
Row for_ranking(const Result& result, Row row) {
  if constexpr (requires { row.device_ms; }) {
    if (result.is_led_by_device()) row.self_ms = row.total_ms = row.device_ms;
  }
  return row;
}

// Rows are joined by name, and chosen by the first result that has them.
template <typename Row>
std::vector<SweepLine> named_lines(std::span<const Result> results, std::vector<Row> Result::* rows,
                                   const Options& options, Table& table) {
  std::vector<Row> merged;
  std::vector<std::vector<Reading>> readings;
  std::map<std::pair<std::string_view, int>, size_t> places;
  for (size_t column = 0; column < results.size(); ++column) {
    std::map<std::string_view, int> namesakes;
    for (const Row& row : results[column].*rows) {
      const auto [place, is_new] =
          places.try_emplace({row.name, namesakes[row.name]++}, merged.size());
      if (is_new) {
        merged.push_back(for_ranking(results[column], row));
        readings.emplace_back(results.size());
      }
      readings[place->second][column] = LeadingClock(results[column]).own(row);
    }
  }
  std::vector<SweepLine> lines;
  for (const int index : choose_rows(merged, options, table)) {
    lines.push_back({{.cells = {merged[index].name}}, readings[index]});
  }
  return lines;
}

void add_totals(std::span<const Result> results, std::vector<SweepLine>& lines) {
  const auto add = [&](const char* name, TableRow::Style style,
                       const std::function<Reading(const Result&)>& read) {
    SweepLine line{{.cells = {name}, .style = style}};
    for (const Result& result : results) line.readings.push_back(read(result));
    if (std::ranges::any_of(line.readings, [](const Reading& one) { return !!one.mean_ms; })) {
      lines.push_back(std::move(line));
    }
  };
  add("unattributed", TableRow::Style::faint,
      [](const Result& result) { return LeadingClock(result).unattributed(); });
  add(results.front().wall_ms || results.back().wall_ms ? "Run, profiled" : "Total",
      TableRow::Style::plain, [](const Result& result) { return LeadingClock(result).whole(); });
  add("Run", TableRow::Style::strong, [](const Result& result) {
    return result.wall_ms ? Reading{result.wall_ms->mean, result.wall_ms->stddev} : Reading{};
  });
  add("Per item", TableRow::Style::strong,
      [](const Result& result) { return Reading{result.ms_per_item()}; });
  add("First run", TableRow::Style::plain, [](const Result& result) {
    if (!result.context.timing.first_run_time) return Reading{};
    return Reading{static_cast<double>(*result.context.timing.first_run_time) /
                   analyze::nanoseconds_per_ms};
  });
}

// Means line up under each other, and so do deviations.
void add_column(const Result& result, size_t column, const TimeScale& time,
                std::vector<SweepLine>& lines, TableRow& runs) {
  std::vector<std::string> spreads;
  size_t widest = 0;
  for (const SweepLine& line : lines) {
    spreads.push_back(time(line.readings[column].stddev_ms));
    widest = std::max(widest, spreads.back().size());
  }
  const std::string no_spread(widest == 0 ? 0 : widest + 2, ' ');
  for (size_t index = 0; index < lines.size(); ++index) {
    const std::string spread =
        spreads[index].empty() ? no_spread : fmt::format(" ±{:<{}}", spreads[index], widest);
    const Figure mean = lines[index].readings[column].mean_ms;
    lines[index].row.cells.push_back((mean ? time(mean) : "-") + spread);
  }
  const bool has_failed = !result.context.error.empty();
  runs.cells.push_back((has_failed ? "failed" : std::to_string(result.runs.value_or(1))) +
                       no_spread);
}

}  // namespace

Table sweep_view(std::span<const Result> results, View view, const Options& options) {
  Table table;
  std::vector<SweepLine> lines;
  with_table(view, [&]<typename Row>(std::vector<Row> Result::* rows) {
    if constexpr (std::is_same_v<Row, LayerRow>) {
      lines = layer_lines(results, options, table);
    } else {
      lines = named_lines(results, rows, options, table);
    }
  });
  add_totals(results, lines);

  // One unit for all, which suits the fastest shape; each column has its own decimals.
  double fastest = INFINITY;
  for (const Result& result : results)
    fastest = std::min(fastest, length_of(result).value_or(INFINITY));
  const TimeScale common(std::isfinite(fastest) ? fastest : 1);
  table.columns.push_back({fmt::format("Time, {}", common.unit()), Column::Kind::name});
  TableRow runs{.cells = {"Runs"}, .style = TableRow::Style::faint};
  for (size_t column = 0; column < results.size(); ++column) {
    const Result& result = results[column];
    table.columns.push_back({result.context.run_case.title});
    add_column(result, column, common.with_decimals_for(length_of(result).value_or(1)), lines,
               runs);
  }
  // Two columns of another tool's table are most likely two ways of running one model.
  if (results.size() == 2 && results[0].context.run_case.inputs.empty()) {
    table.columns.push_back({"Ratio"});
    for (SweepLine& line : lines) {
      const auto& [first, second] = std::tie(line.readings[0].mean_ms, line.readings[1].mean_ms);
      line.row.cells.push_back(
          first > 0.0 && second > 0.0 ? fmt::format("{:.2f}x", *first / *second) : "");
    }
  }
  for (SweepLine& line : lines) table.rows.push_back(std::move(line.row));
  if (std::ranges::any_of(results, [](const Result& result) {
        return result.context.source.records != profile::Recording::named_times;
      })) {
    runs.cells.resize(table.columns.size());
    table.rows.push_back(std::move(runs));
  }
  return table;
}

}  // namespace layerprof::report
