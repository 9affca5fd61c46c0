#include "import/generic/named_times.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "graph/op_set.h"
#include "import/text/quantities.h"
#include "platform/text.h"

namespace layerprof::import {
namespace {

// Printed figures are rounded, so sums are off by a little.
constexpr double rounding = 0.01;

bool is_total(const NamedTime& row) {
  static const graph::OpSet others(
      "total totals sum overall grand average avg mean time run runtime latency inference");
  const std::string name = to_lower(row.name.substr(0, row.name.find_last_not_of(": ") + 1));
  const std::vector<std::string_view> words = split(name, ' ');
  return (contains(name, "total") || name == "overall" || name == "sum") &&
         std::ranges::all_of(words, [](std::string_view word) { return others.contains(word); });
}

// If a table of a whole model has one outermost module, that is the model.
void remove_model_name(std::vector<NamedTime>& rows) {
  if (rows.size() < 2) return;
  const std::string prefix = rows.front().name.substr(0, rows.front().name.find('.') + 1);
  if (!std::ranges::all_of(rows,
                           [&](const NamedTime& row) { return row.name.starts_with(prefix); }))
    return;
  for (NamedTime& row : rows) row.name.erase(0, prefix.size());
}

// A module that is called twice may have a row for each call. Their spreads do not add up.
std::vector<NamedTime> merge_namesakes(std::vector<NamedTime> rows) {
  std::vector<NamedTime> merged;
  std::map<std::string, size_t> places;
  for (NamedTime& row : rows) {
    const auto [place, is_new] = places.try_emplace(row.name, merged.size());
    if (is_new) {
      merged.push_back(std::move(row));
      continue;
    }
    profile::SummaryRow& sum = merged[place->second].figures;
    const profile::SummaryRow& more = row.figures;
    if (more.self) sum.self = std::min(sum.self.value_or(0) + *more.self, longest_time);
    if (more.calls) sum.calls = sum.calls.value_or(0) + *more.calls;
    sum.stddev.reset();
  }
  return merged;
}

void subtract_children(std::vector<NamedTime>& rows) {
  std::map<std::string_view, NamedTime*> by_name;
  for (NamedTime& row : rows) by_name.emplace(row.name, &row);
  // Backwards, since a name sorts before the names that it starts.
  std::map<std::string_view, double> below;
  for (auto entry = by_name.rbegin(); entry != by_name.rend(); ++entry) {
    std::optional<profile::Nanoseconds>& time = entry->second->figures.self;
    const double children = below[entry->first];
    const auto own = static_cast<double>(time.value_or(0));
    if (time && own >= (1 - rounding) * children) {
      time = static_cast<profile::Nanoseconds>(std::max(own - children, 0.0));
    }
    std::string_view parent = entry->first;
    do {
      parent = parent.substr(0, contains(parent, ".") ? parent.rfind('.') : 0);
    } while (!parent.empty() && !by_name.contains(parent));
    if (parent != entry->first) below[parent] += children + static_cast<double>(time.value_or(0));
  }
}

}  // namespace

void add_named_times(std::vector<NamedTime> rows, bool are_own_times, SummaryBuilder& builder) {
  profile::Context& context = builder.context();
  if (const auto total = std::ranges::find_if(rows, is_total); total != rows.end()) {
    context.totals.run_time = total->figures.self;
    context.totals.run_stddev = total->figures.stddev;
    std::erase_if(rows, is_total);
    remove_model_name(rows);
  }
  rows = merge_namesakes(std::move(rows));
  if (!are_own_times) subtract_children(rows);

  double sum = 0;
  for (const NamedTime& row : rows) {
    const bool is_node_name = row.name.starts_with('/');
    builder.add_layer_time(is_node_name ? builder.layer_of_node(row.name, row.type)
                                        : builder.layer(row.name, row.type),
                           row.figures);
    sum += static_cast<double>(row.figures.self.value_or(0));
  }
  if (context.totals.run_time &&
      sum > (1 + rounding) * static_cast<double>(*context.totals.run_time)) {
    context.warnings.push_back(
        {profile::WarningKind::double_counted,
         fmt::format("The rows add up to {:.4g} ms, but the table's total is {:.4g} ms. Some rows "
                     "probably include others.",
                     sum / 1e6, static_cast<double>(*context.totals.run_time) / 1e6)});
  }
}

}  // namespace layerprof::import
