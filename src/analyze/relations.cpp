#include "analyze/relations.h"

#include <algorithm>
#include <map>
#include <tuple>

namespace layerprof::analyze {
namespace {

// All that the results of one series have in common.
auto series_key(const Result& result) {
  const profile::Context& context = result.context;
  return std::tie(context.subject, context.source.name, context.phase, context.backend.name,
                  context.rank, context.runtime, result.relations.side);
}

}  // namespace

void find_baselines(std::span<Result> results, int first) {
  std::map<int64_t, int> baselines;  // By group.
  for (int index = first; index < std::ssize(results); ++index) {
    const auto& interleaving = results[index].context.interleaving;
    if (interleaving && interleaving->place == 0) baselines[interleaving->group] = index;
  }
  for (Result& result : results.subspan(first)) {
    const auto& interleaving = result.context.interleaving;
    if (!interleaving || interleaving->place == 0) continue;
    const auto baseline = baselines.find(interleaving->group);
    if (baseline != baselines.end()) result.relations.baseline = baseline->second;
  }
}

void number_series(std::span<Result> results) {
  struct Family {
    std::vector<int> series;  // A case that comes a second time goes into the second of these.
    std::map<std::string_view, size_t> uses_of_case;
  };
  std::map<decltype(series_key(results.front())), Family> families;
  int count = 0;
  for (Result& result : results) {
    const std::string& title = result.context.run_case.title;
    if (title.empty()) {
      result.relations.series = count++;
      continue;
    }
    Family& family = families[series_key(result)];
    const size_t repeat = family.uses_of_case[title]++;
    if (repeat == family.series.size()) family.series.push_back(count++);
    result.relations.series = family.series[repeat];
  }
}

std::vector<std::vector<int>> list_series(std::span<const Result> results) {
  std::vector<std::vector<int>> members(results.size());
  for (int index = 0; index < std::ssize(results); ++index) {
    members.at(results[index].relations.series).push_back(index);
  }
  std::erase_if(members, [](const std::vector<int>& series) { return series.size() < 2; });
  return members;
}

bool are_counterparts(const profile::Context& first, const profile::Context& second) {
  const auto position = [](const profile::Context& context) {
    return std::tie(context.run_case.title, context.phase, context.backend.name, context.rank);
  };
  return position(first) == position(second);
}

bool has_same_settings(const profile::Context& first, const profile::Context& second) {
  const auto settings = [](const profile::Context& context) {
    return std::tie(context.source.name, context.backend.name, context.runtime,
                    context.hardware.description);
  };
  return settings(first) == settings(second) &&
         std::ranges::equal(first.run_case.inputs, second.run_case.inputs, {},
                            &profile::NamedShape::shape, &profile::NamedShape::shape);
}

}  // namespace layerprof::analyze
