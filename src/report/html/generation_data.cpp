#include "report/html/generation_data.h"

#include <map>

#include "analyze/leading_clock.h"
#include "analyze/phases/context_curve.h"
#include "analyze/tables/groups.h"
#include "report/generation_view.h"
#include "report/group_view.h"
#include "report/html/result_data.h"

namespace layerprof::report {
namespace {

using analyze::Result;

void add_model(DataWriter& json, const analyze::Report& report, std::span<const Result> results) {
  const auto index_of = [&report](const Result* result) { return result - report.results.data(); };
  const std::vector<analyze::GenerationResults> generations = analyze::list_generations(results);
  json.add_each("prompts", generations, [&](const analyze::GenerationResults& generation) {
    add_headline(json, headline_of({&generation, 1}));
    json.add_each("phases", generation.phases(), [&](const Result* phase) {
      json.key("result").value(index_of(phase));
      json.add("title", phase->run_ms() ? describe_phase(*phase) : phase->label() + " failed");
      json.add("bound", describe_bound(*phase));
    });
  });
  std::map<std::string_view, std::vector<const Result*>> by_backend;
  for (const analyze::GenerationResults& generation : generations) {
    if (generation.decode != nullptr)
      by_backend[generation.decode->context.backend.name].push_back(generation.decode);
  }
  json.add_each("curves", by_backend, [&](const auto& decodes) {
    json.add("backend", decodes.first);
    json.add_each("points", analyze::trace_context_curve(decodes.second),
                  [&](const analyze::ContextPoint& point) {
                    json.key("result").value(index_of(point.result));
                    json.add("context", point.context);
                    json.add("ms", point.ms);
                    json.add_each("portions", point.portion_ms, [&](const auto& portion) {
                      json.add("name", portion.first);
                      json.add("ms", portion.second);
                    });
                  });
  });
}

}  // namespace

void add_groups(DataWriter& json, const Result& result) {
  const bool has_portions =
      result.context.phase != profile::Phase::whole || analyze::is_made_of_blocks(result);
  const analyze::GroupTree tree =
      has_portions || !result.groups.empty() ? analyze::group_layers(result) : analyze::GroupTree();
  std::vector<size_t> repeated;
  for (size_t row = 0; row < tree.rows.size(); ++row) {
    if (tree.groups[row].is_repeated) repeated.push_back(row);
  }
  json.add_each("groups", repeated, [&](size_t id) {
    const analyze::LayerRow& row = tree.rows[id];
    json.add("kind", "group");
    json.add("name", row.path);
    json.add("type", row.type);
    json.key("members").value(tree.groups[id].members);
    json.add("calls", row.calls);
    json.add("total", row.total_ms);
    json.add("backward", row.backward_ms);
    json.add("device", row.device_ms);
    json.add("hostWidth", row.total_ms.value_or(0) + row.backward_ms.value_or(0));
    json.add("deviceWidth", row.device_ms);
    add_throughput(json, row.executed);
  });
  if (!has_portions) return;
  json.add("backend", result.context.backend.name);
  json.add("portionsWhole", analyze::LeadingClock(result).whole().mean_ms);
  json.add("oddBlocks", describe_odd_blocks(result));
  json.add_each("portions", analyze::cut_into_portions(result, tree),
                [&](const analyze::Portion& portion) {
                  json.add("name", name_of(tree, portion));
                  json.add("path", tree.rows[portion.row].path);
                  json.add("ms", portion.ms);
                });
}

void add_generations(DataWriter& json, const analyze::Report& report) {
  std::vector<std::span<const Result>> models;
  for (std::span rest(report.results); !rest.empty() && report.comparisons.empty();) {
    const size_t count = analyze::count_phase_results(rest);
    if (count > 0) models.push_back(rest.first(count));
    rest = rest.subspan(std::max<size_t>(count, 1));
  }
  json.add_each("generations", models,
                [&](std::span<const Result> results) { add_model(json, report, results); });
}

}  // namespace layerprof::report
