#include "report/backend_view.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>

#include "analyze/leading_clock.h"
#include "analyze/tables/roofline.h"
#include "platform/text.h"
#include "report/figures.h"
#include "report/merged_layers.h"
#include "report/outline.h"
#include "report/selection.h"
#include "report/tuning_view.h"
#include "report/views.h"

namespace layerprof::report {
namespace {

using analyze::Change;
using analyze::Figure;
using analyze::LayerRow;
using analyze::LeadingClock;
using analyze::Report;
using analyze::Result;

const Change* find_whole_change(const Report& report, size_t after) {
  const auto found = std::ranges::find_if(report.changes, [&](const Change& change) {
    return change.after_result == static_cast<int>(after) && change.is_whole_run;
  });
  return found == report.changes.end() ? nullptr : &*found;
}

class BackendView {
 public:
  BackendView(const Report& report, size_t first, std::span<const Result> results,
              const Options& options)
      : report_(report),
        first_(first),
        results_(results),
        options_(options),
        time_(LeadingClock(results_[0]).whole().mean_ms.value_or(1)),
        layers_(results.size()),
        merged_(merge_layers(results_, [](const Result&) { return 1.0; })) {
    for (size_t index = 0; index < results.size(); ++index) {
      for (const LayerRow& layer : results_[index].layers) layers_[index][layer.path] = &layer;
    }
    for (const analyze::NodeRow& node : results_.back().nodes) {
      if (node.layer && !node.kernel.empty()) steps_.emplace(*node.layer, &node);
    }
  }

  Table make() && {
    table_.columns = {{"Layer", Column::Kind::name}};
    for (const Result& result : results_) {
      table_.columns.push_back(
          {fmt::format("{} {}", result.context.contender_name(), time_.unit())});
      if (&result != &results_.front()) table_.columns.push_back({"Speed-up"});
    }
    table_.columns.push_back({"Precision", Column::Kind::label});
    table_.columns.push_back({fmt::format("Saved {}", time_.unit())});
    table_.columns.push_back({"Of error"});
    table_.columns.push_back({"Kernel", Column::Kind::label});
    table_.columns.push_back({"Tuning s"});
    if (results_.back().context.tuning && !options_.depth) {
      add_operators();
    } else {
      add_tree();
    }
    add_totals();
    table_.drop_empty_columns();
    return std::move(table_);
  }

 private:
  enum class Part { own, total };

  std::vector<Figure> times_of(const std::vector<int>& layers, Part part) const {
    std::vector<Figure> times(results_.size());
    for (size_t index = 0; index < results_.size(); ++index) {
      for (const int id : layers) {
        const auto layer = layers_[index].find(merged_[id].path);
        if (layer == layers_[index].end()) continue;
        const LeadingClock clock(results_[index]);
        const Figure ms =
            (part == Part::own ? clock.own(*layer->second) : clock.total(*layer->second)).mean_ms;
        if (ms > 0.0) analyze::accumulate(times[index], ms);
      }
    }
    return times;
  }

  void add_row(TableRow row, const std::vector<Figure>& times) {
    for (size_t index = 0; index < times.size(); ++index) {
      row.cells.push_back(time_(times[index]));
      const bool has_ratio = times[0] > 0.0 && times[index] > 0.0;
      if (index > 0)
        row.cells.push_back(has_ratio ? fmt::format("{:.2f}x", *times[0] / *times[index]) : "");
    }
    row.cells.resize(table_.columns.size());
    table_.rows.push_back(std::move(row));
  }

  bool has_error_budget() const {
    return results_.back().context.tuning && results_.back().context.tuning->error_budget;
  }

  // Fills in the last row's kernel (the layer's slowest) and tuning time, or else its precision.
  void add_kernel(const std::string& path) {
    const analyze::NodeRow* slowest = nullptr;
    Figure tuning_s;
    Figure saved_ms;
    Figure error_share;
    std::set<std::string_view> lower_precisions;
    const LeadingClock clock(results_.back());
    const auto [begin, end] = steps_.equal_range(path);
    for (auto step = begin; step != end; ++step) {
      if (slowest == nullptr || clock.own(*step->second).mean_ms > clock.own(*slowest).mean_ms) {
        slowest = step->second;
      }
      analyze::accumulate(tuning_s, step->second->tuning_s);
      analyze::accumulate(saved_ms, step->second->saved_ms);
      analyze::accumulate(error_share, step->second->error_share);
      if (step->second->error_share) lower_precisions.insert(step->second->precision);
    }
    std::vector<std::string>& cells = table_.rows.back().cells;
    if (has_error_budget()) {
      if (slowest != nullptr) cells.end()[-5] = slowest->precision;
      if (!lower_precisions.empty())
        cells.end()[-5] = fmt::to_string(fmt::join(lower_precisions, ","));
      cells.end()[-4] = time_(saved_ms);
      if (error_share) cells.end()[-3] = format_percent(error_share, 1);
      return;
    }
    if (slowest != nullptr) cells.end()[-2] = slowest->kernel;
    if (tuning_s) cells.back() = *tuning_s > 0 ? fmt::format("{:.2f}", *tuning_s) : "shared";
  }

  void add_tree() {
    const Outline outline = make_outline(merged_, root_name(results_[0]), options_);
    if (outline.is_folded && !options_.depth) table_.notes.emplace_back(folded_note);
    for (const OutlineRow& row : outline.rows) {
      const LayerRow& layer = merged_[row.layers.front()];
      TableRow shown{.cells = {row.name}, .branches = row.branches};
      if (!row.is_rest && !(layer.total_ms > 0.0)) shown.style = TableRow::Style::faint;
      add_row(std::move(shown), times_of(row.layers, options_.top ? Part::own : Part::total));
      // A folded row is not named after a kernel that is a small part of it.
      if (!row.is_rest && 2 * layer.self_ms.value_or(0) > layer.total_ms) add_kernel(layer.path);
    }
  }

  // Rows stay in the model's order. In a long list, the smallest are added up into one row.
  void add_operators() {
    constexpr size_t longest_list = 40;
    std::vector<int> chosen = select_rows(merged_, options_);
    const auto own_ms = [this](int id) { return merged_[id].self_ms.value_or(0); };
    std::erase_if(chosen, [&](int id) { return own_ms(id) == 0; });
    std::vector<int> rest;
    if (!options_.all && !options_.top && options_.filter.empty() && chosen.size() > longest_list) {
      rest = chosen;
      std::ranges::stable_sort(rest, std::greater(), own_ms);
      rest.erase(rest.begin(), rest.begin() + longest_list - 1);
      std::ranges::sort(rest);
      std::erase_if(chosen, [&](int id) { return std::ranges::binary_search(rest, id); });
    }
    for (const int id : chosen) {
      const std::string& path = merged_[id].path;
      add_row({.cells = {path.empty() ? "(own work)" : path}}, times_of({id}, Part::own));
      add_kernel(path);
    }
    if (rest.empty()) return;
    add_row({.cells = {fmt::format("… {} more", rest.size())}}, times_of(rest, Part::own));
    table_.notes.emplace_back(folded_note);
  }

  void add_totals() {
    std::vector<Figure> unattributed;
    std::vector<Figure> plain;
    for (const Result& result : results_) {
      unattributed.push_back(LeadingClock(result).unattributed().mean_ms);
      plain.push_back(result.wall_ms ? Figure(result.wall_ms->mean) : std::nullopt);
    }
    add_row({.cells = {"unattributed"}, .style = TableRow::Style::faint}, unattributed);
    for (size_t index = 1; index < results_.size(); ++index)
      table_.rows.back().cells[2 * index + 1].clear();

    add_row({.cells = {"Total, unprofiled"}, .style = TableRow::Style::strong}, plain);
    std::vector<std::string>& cells = table_.rows.back().cells;
    for (size_t index = 1; index < results_.size(); ++index) {
      // As in the headline, from runs taken in pairs.
      cells[2 * index + 1] =
          fmt::format("{:.2f}x", 1 / *find_whole_change(report_, first_ + index)->ratio);
    }
    if (const std::optional<profile::Tuning>& tuning = results_.back().context.tuning;
        tuning && !has_error_budget()) {
      cells.back() = fmt::format("{:.2f}", static_cast<double>(tuning->time) / 1e9);
    }
  }

  const Report& report_;
  size_t first_;
  std::span<const Result> results_;
  const Options& options_;
  TimeScale time_;
  std::vector<std::map<std::string_view, const LayerRow*>> layers_;  // By back end and path.
  std::vector<LayerRow> merged_;
  // The last back end's, by layer.
  std::multimap<std::string_view, const analyze::NodeRow*> steps_;
  Table table_;
};

}  // namespace

size_t count_backends(const Report& report, size_t first) {
  size_t count = 1;
  for (; first + count < report.results.size(); ++count) {
    const bool is_its_baseline =
        report.results[first + count].relations.baseline == static_cast<int>(first);
    if (!is_its_baseline || find_whole_change(report, first + count) == nullptr) break;
  }
  return count;
}

bool had_nothing_to_tune(const profile::Context& context) {
  return context.tuning && context.tuning->problems == 0;
}

Headline gain_of(const Report& report, size_t index, std::string_view interval_label) {
  const Result& after = report.results[index];
  // The runtime then ran both, and their ratio is noise.
  if (had_nothing_to_tune(after.context)) return {describe_tuning(*after.context.tuning)};
  const Change& whole = *find_whole_change(report, index);
  const std::string interval = whole.ratio_low && whole.ratio_high
                                   ? fmt::format("{}{:.2f} to {:.2f}; ", interval_label,
                                                 1 / *whole.ratio_high, 1 / *whole.ratio_low)
                                   : "";
  const bool is_futile = after.context.tuning && whole.verdict != analyze::Verdict::faster;
  return {
      fmt::format("{}{} is {:.2f}x as fast as {}: {} against {} a run",
                  is_futile ? "No sure gain: " : "", after.context.contender_name(),
                  1 / *whole.ratio, report.results[*whole.before_result].context.contender_name(),
                  format_time(*whole.after_ms), format_time(*whole.before_ms)),
      interval + counted(after.runs.value_or(1), "run")};
}

std::vector<std::string> details_of_backend(const profile::Context& context) {
  std::vector<std::string> details;
  if (had_nothing_to_tune(context)) return details;
  if (context.divergence) return {describe_divergence(context)};
  const bool has_budget = context.tuning && context.tuning->error_budget;
  if (has_budget) details = describe_error_budget(*context.tuning);
  if (const Figure error = context.output_error(); error && !has_budget) {
    details.push_back(
        *error == 0 ? fmt::format("The outputs of {} are identical.", context.contender_name())
                    : fmt::format("The outputs of {} are within {:.1e} of the largest value.",
                                  context.contender_name(), *error));
  }
  if (context.tuning) details.push_back(describe_tuning(*context.tuning));
  return details;
}

Section describe_backends(const Report& report, size_t first, size_t count) {
  Section section;
  for (size_t index = first + 1; index < first + count; ++index) {
    const profile::Context& context = report.results[index].context;
    if (!section.headline.empty()) section.headline += ' ';
    section.headline += gain_of(report, index).text() + (had_nothing_to_tune(context) ? "" : ".");
    std::ranges::move(details_of_backend(context), std::back_inserter(section.details));
    if (!context.tuning && context.contender.empty() &&
        report.results[index].executor() == analyze::Executor::engine &&
        find_whole_change(report, index)->verdict == analyze::Verdict::faster) {
      section.details.emplace_back(
          "To get this speed in your own code, open the model with layerprof.inference_session().");
    }
    if (context.tuning && context.tuning->recipe)
      section.python = python_lines(*context.tuning->recipe);
  }
  return section;
}

Table backend_view(const Report& report, size_t first, std::span<const Result> results,
                   const Options& options) {
  return BackendView(report, first, results, options).make();
}

}  // namespace layerprof::report
