#include "report/html/contrasts.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "analyze/leading_clock.h"
#include "analyze/ranks.h"
#include "analyze/relations.h"
#include "platform/text.h"
#include "report/backend_view.h"
#include "report/comparison_view.h"
#include "report/figures.h"
#include "report/html/result_data.h"
#include "report/sections.h"
#include "report/views.h"

namespace layerprof::report {
namespace {

using analyze::Change;
using analyze::Figure;
using analyze::LayerRow;
using analyze::Report;
using analyze::Result;

using Series = std::vector<int>;    // The results of one back end, one for each shape.
using Sweep = std::vector<Series>;  // Those of one model.

std::vector<Sweep> find_sweeps(const std::vector<Result>& results) {
  std::vector<Sweep> sweeps;
  for (Series& series : analyze::list_series(results)) {
    const profile::Context& ours = results[series.front()].context;
    const auto sweep = std::ranges::find_if(sweeps, [&](const Sweep& known) {
      const profile::Context& theirs = results[known.front().front()].context;
      return theirs.subject == ours.subject && theirs.phase == ours.phase;
    });
    (sweep == sweeps.end() ? sweeps.emplace_back() : *sweep).push_back(std::move(series));
  }
  return sweeps;
}

// Unprofiled, if that is known. A table need not state its total.
Figure time_of(const Result& result) {
  return result.run_ms() || result.layers.empty() ? result.run_ms()
                                                  : result.layers.front().total_ms;
}

Figure spread_of(const Result& result) {
  return result.wall_ms ? result.wall_ms->stddev : result.profiled_stddev_ms;
}

Headline describe_range(const Report& report, Series series) {
  const auto time = [&](int id) { return time_of(report.results[id]); };
  const std::string count =
      counted(std::ssize(series),
              report.results[series.front()].context.run_case.inputs.empty() ? "column" : "shape");
  std::erase_if(series, [&](int id) { return !time(id); });
  if (series.empty()) return {};
  const auto [least, most] = std::ranges::minmax(series, {}, time);
  return {fmt::format("{} to {} a run", format_time(*time(least)), format_time(*time(most))),
          fmt::format("{}, from {} to {}", count, report.results[least].context.run_case.title,
                      report.results[most].context.run_case.title)};
}

std::string name_series(const Report& report, const Series& series) {
  const Result& result = report.results[series.front()];
  if (result.relations.side == analyze::Side::before) return "before";
  if (result.relations.side == analyze::Side::after) return "after";
  const profile::Context& context = result.context;
  return context.backend.name.empty() ? context.source.name : context.backend.name;
}

void add_sweep(DataWriter& json, const Report& report, const Sweep& sweep) {
  const bool has_shapes = !report.results[sweep.front().front()].context.run_case.inputs.empty();
  json.add("noun", has_shapes ? "shape" : "column");
  add_headline(json, describe_range(report, sweep.front()));
  json.add_each("series", sweep, [&](const Series& series) {
    json.add("name", name_series(report, series));
    json.add_each("points", series, [&](int id) {
      const Result& result = report.results[id];
      json.key("result").value(id);
      json.add("variant", result.context.run_case.title);
      json.add("mean", time_of(result));
      json.add("stddev", spread_of(result));
      json.add("itemMean", result.ms_per_item());
      if (result.ms_per_item() && spread_of(result)) {
        json.add("itemStddev",
                 *spread_of(result) / static_cast<double>(*result.context.run_case.batch));
      }
    });
  });
}

// Two results, row by row.
struct Pair {
  int before = 0;
  int after = 0;
  std::string before_name;
  std::string after_name;
  analyze::ComparedRows compared = analyze::ComparedRows::layers;
  Headline headline;
  std::vector<std::string> details;
  std::vector<Change> rows;
};

// Fills in one side of each layer's row: its own time and its slowest kernel.
void add_side(const Result& result, Figure Change::* time, std::string Change::* kernel,
              std::map<std::string_view, Change>& rows) {
  const analyze::LeadingClock clock(result);
  for (const LayerRow& layer : result.layers) {
    if (const Figure ms = clock.own(layer).mean_ms; ms > 0.0) rows[layer.path].*time = ms;
  }
  std::map<std::string_view, Figure> longest;
  for (const analyze::NodeRow& node : result.nodes) {
    const Figure ms = clock.own(node).mean_ms;
    if (!node.layer || !rows.contains(*node.layer) || ms <= longest[*node.layer]) continue;
    longest[*node.layer] = ms;
    rows[*node.layer].*kernel = node.kernel;
  }
}

// The bars are of own times, which add up. The report's verdicts are on totals, so a row has one
// only where the two are the same.
std::vector<Change> pair_layers(const Report& report, int before, int after) {
  std::map<std::string_view, Change> by_path;
  add_side(report.results[before], &Change::before_ms, &Change::before_kernel, by_path);
  add_side(report.results[after], &Change::after_ms, &Change::after_kernel, by_path);
  for (const Change& judged : report.changes) {
    const auto found = by_path.find(judged.path);
    if (judged.after_result != after || found == by_path.end()) continue;
    Change& row = found->second;
    if (row.before_ms != judged.before_ms || row.after_ms != judged.after_ms) continue;
    row.ratio_low = judged.ratio_low;
    row.ratio_high = judged.ratio_high;
    row.verdict = judged.verdict;
  }
  std::vector<Change> rows;
  for (auto& [path, row] : by_path) {
    row.path = path;
    if (row.before_ms && row.after_ms) row.ratio = *row.after_ms / *row.before_ms;
    rows.push_back(std::move(row));
  }
  std::ranges::stable_sort(rows, std::greater(),
                           [](const Change& row) { return std::max(row.before_ms, row.after_ms); });
  return rows;
}

std::vector<Pair> pair_comparisons(const Report& report) {
  std::vector<Pair> pairs;
  const std::vector<Section> sections = lay_out_comparisons(report, {.top = 0});
  for (const analyze::Comparison& comparison : report.comparisons) {
    const auto changes =
        std::span(report.changes).subspan(comparison.first_change, comparison.change_count);
    pairs.push_back({.before = *changes.front().before_result,
                     .after = *changes.front().after_result,
                     .before_name = comparison.before,
                     .after_name = comparison.after,
                     .compared = comparison.rows,
                     .headline = headline_of(changes.front(), comparison),
                     .details = sections[pairs.size()].details,
                     .rows = choose_changes(report, comparison, {})});
  }
  return pairs;
}

std::vector<Pair> find_pairs(const Report& report, const std::vector<Sweep>& sweeps) {
  if (!report.comparisons.empty()) return pair_comparisons(report);
  std::vector<Pair> pairs;
  const auto add = [&](Pair pair) {
    if (report.results[pair.before].is_led_by_device() ||
        report.results[pair.after].is_led_by_device()) {
      pair.details.emplace_back("Side by side, what ran on a GPU has the GPU's time.");
    }
    pair.rows = pair_layers(report, pair.before, pair.after);
    pairs.push_back(std::move(pair));
  };
  for (const Change& whole : report.changes) {
    if (!whole.is_whole_run) continue;
    const profile::Context& after = report.results[*whole.after_result].context;
    add({.before = *whole.before_result,
         .after = *whole.after_result,
         .before_name = report.results[*whole.before_result].context.contender_name(),
         .after_name = after.contender_name(),
         .headline = gain_of(report, *whole.after_result, "95% interval "),
         .details = details_of_backend(after)});
  }
  // Two columns of another tool's table are most likely two ways of running one model.
  for (const Sweep& sweep : sweeps) {
    const Series& columns = sweep.front();
    const profile::Case& first = report.results[columns[0]].context.run_case;
    if (columns.size() != 2 || !first.inputs.empty()) continue;
    add({.before = columns[0],
         .after = columns[1],
         .before_name = first.title,
         .after_name = report.results[columns[1]].context.run_case.title});
  }
  return pairs;
}

void add_pair(DataWriter& json, const Report& report, const Pair& pair) {
  json.key("before").value(pair.before);
  json.key("after").value(pair.after);
  json.add("beforeName", pair.before_name);
  json.add("afterName", pair.after_name);
  json.add("noun", name_of(pair.compared));
  add_headline(json, pair.headline);
  json.add("details", pair.details);
  json.add_each("rows", pair.rows, [&](const Change& row) {
    json.add("path", row.path);
    if (row.path.empty()) json.add("name", root_name(report.results[pair.after]));
    json.add("before", row.before_ms);
    json.add("after", row.after_ms);
    json.add("ratio", row.ratio);
    json.add("low", row.ratio_low);
    json.add("high", row.ratio_high);
    if (row.verdict) json.add("verdict", name_of(*row.verdict));
    json.add("merged", row.merged);
    json.add("beforeKernel", row.before_kernel);
    json.add("afterKernel", row.after_kernel);
  });
}

void add_ranks(DataWriter& json, const Report& report, const Result& straggler) {
  std::vector<const Result*> ranks;
  for (const Result& result : report.results) {
    if (analyze::rank_time(result)) ranks.push_back(&result);
  }
  std::ranges::sort(ranks, {}, [](const Result* result) { return result->context.rank; });
  json.add_each("ranks", ranks, [&](const Result* result) {
    const analyze::RankTime time = *analyze::rank_time(*result);
    json.key("result").value(result - report.results.data());
    json.key("rank").value(result->context.rank);
    json.key("isStraggler").value(result == &straggler);
    json.add("computation", time.computation_ms);
    json.add("communication", time.communication_ms);
    json.add("idle", time.idle_ms.value_or(0));
    json.add("span", time.whole_ms);
  });
}

}  // namespace

void add_contrasts(DataWriter& json, const Report& report) {
  const std::vector<Sweep> sweeps = find_sweeps(report.results);
  json.add_each("sweeps", sweeps, [&](const Sweep& sweep) { add_sweep(json, report, sweep); });
  json.add_each("pairs", find_pairs(report, sweeps),
                [&](const Pair& pair) { add_pair(json, report, pair); });
  if (const Result* straggler = analyze::find_straggler(report.results)) {
    add_ranks(json, report, *straggler);
  }
}

}  // namespace layerprof::report
