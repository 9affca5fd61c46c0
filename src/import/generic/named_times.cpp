#include "import/generic/named_times.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "import/generic/log_messages.h"
#include "import/text/quantities.h"
#include "platform/text.h"

namespace layerprof::import {
namespace {

// Printed figures are rounded, so sums are off by a little.
constexpr double rounding = 0.01;

bool is_total(const NamedTime& row) { return !row.is_stray && names_total(row.name); }

void leave_out_strays(std::vector<NamedTime>& rows, profile::Context& context) {
  const auto first = std::ranges::find(rows, true, &NamedTime::is_stray);
  if (first == rows.end()) return;
  report_log_lines(std::ranges::count(rows, true, &NamedTime::is_stray), *first->line, context);
  std::erase_if(rows, [](const NamedTime& row) { return row.is_stray; });
}

// If all the rows of a whole model start with the same module, that module is the model itself.
void remove_model_name(std::vector<NamedTime>& rows) {
  if (rows.size() < 2) return;
  const std::string prefix = rows.front().name.substr(0, rows.front().name.find('.') + 1);
  if (!std::ranges::all_of(rows,
                           [&](const NamedTime& row) { return row.name.starts_with(prefix); }))
    return;
  for (NamedTime& row : rows) row.name.erase(0, prefix.size());
}

// A module that is called twice may have a row for each call. Their spreads do not add up.
std::vector<NamedTime> merge_repeated_names(std::vector<NamedTime> rows) {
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
  // In reverse order, so that children come before their parent.
  std::map<std::string_view, double> below;
  for (auto entry = by_name.rbegin(); entry != by_name.rend(); ++entry) {
    std::optional<profile::Nanoseconds>& time = entry->second->figures.self;
    const double children = below[entry->first];
    const auto own = static_cast<double>(time.value_or(0));
    if (time && own >= (1 - rounding) * children) {
      time = static_cast<profile::Nanoseconds>(std::max(own - children, 0.0));
    }
    std::string_view parent = entry->first.substr(0, profile::longest_layer_path);
    do {
      parent = parent.substr(0, contains(parent, ".") ? parent.rfind('.') : 0);
    } while (!parent.empty() && !by_name.contains(parent));
    if (parent != entry->first) below[parent] += children + static_cast<double>(time.value_or(0));
  }
}

}  // namespace

void report_log_lines(int64_t count, const Line& first, profile::Context& context) {
  context.lost["log_lines"] += count;
  context.warnings.push_back(
      {profile::WarningKind::events_lost,
       fmt::format(
           "The report leaves out {} that looked like log messages and not like layers, the "
           "first on line {}. To have them counted, put them among the rows of a table.",
           counted(count, "line"), first.number)});
}

void add_named_times(std::vector<NamedTime> rows, bool are_own_times, SummaryBuilder& builder) {
  profile::Context& context = builder.context();
  leave_out_strays(rows, context);
  if (const auto total = std::ranges::find_if(rows, is_total); total != rows.end()) {
    context.totals.run_time = total->figures.self;
    context.totals.run_stddev = total->figures.stddev;
    std::erase_if(rows, is_total);
    remove_model_name(rows);
  }
  rows = merge_repeated_names(std::move(rows));
  // The layers are made first, since that refuses a path too deep to search for its parents.
  std::vector<profile::LayerId> layers;
  layers.reserve(rows.size());
  for (const NamedTime& row : rows) {
    const bool is_node_name = row.name.starts_with('/');
    layers.push_back(is_node_name ? builder.layer_of_node(row.name, row.type)
                                  : builder.layer(row.name, row.type));
  }
  if (!are_own_times) subtract_children(rows);

  double sum = 0;
  for (size_t index = 0; index < rows.size(); ++index) {
    builder.add_layer_time(layers[index], rows[index].figures);
    sum += static_cast<double>(rows[index].figures.self.value_or(0));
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
