#include "analyze/compare/grouped_changes.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <span>

#include "analyze/tables/groups.h"

namespace layerprof::analyze {
namespace {

// The groups of both sides, by their paths. A layer that was removed is in those of one side only.
struct Groups {
  std::map<std::string, std::string> of_layer;
  std::map<std::string, size_t> sizes;
  std::set<std::string> outer;  // They have groups inside them.
  std::set<std::string> shown;  // They get a row whether or not they changed.

  void add(const Result& result) {
    const GroupTree tree = group_layers(result);
    for (size_t id = 0; id < result.layers.size(); ++id) {
      const Group& group = tree.groups[tree.row_of_layer[id]];
      const LayerRow& row = tree.rows[tree.row_of_layer[id]];
      if (!group.is_repeated) continue;
      of_layer[result.layers[id].path] = row.path;
      sizes[row.path] = group.members.size();
      outer.insert(tree.rows[row.parent].path);
    }
    for (const Portion& portion : cut_into_portions(result, tree)) {
      if (!portion.is_own_work) shown.insert(tree.rows[portion.row].path);
    }
  }
};

}  // namespace

std::vector<Change> list_grouped_changes(const Report& report, const Comparison& comparison) {
  const auto changes =
      std::span(report.changes).subspan(comparison.first_change, comparison.change_count);
  Groups groups;
  groups.add(report.results[*changes.front().before_result]);
  groups.add(report.results[*changes.front().after_result]);
  std::map<std::pair<std::string_view, std::optional<Verdict>>, size_t> members_with_verdict;
  for (const Change& change : changes.subspan(1)) {
    const auto group = groups.of_layer.find(change.path);
    if (group != groups.of_layer.end()) ++members_with_verdict[{group->second, change.verdict}];
  }

  std::vector<Change> rows;
  for (const Change& change : changes.subspan(1)) {
    const auto group = groups.of_layer.find(change.path);
    if (group == groups.of_layer.end()) {
      rows.push_back(change);
      continue;
    }
    if (change.verdict == Verdict::same) continue;
    const size_t alike = members_with_verdict[{group->second, change.verdict}];
    if (2 * alike > groups.sizes.at(group->second)) {
      groups.shown.insert(group->second);
    } else {
      rows.push_back(change);
    }
  }
  // One block's layer may be too small a part of the run to count as changed, and its group not.
  for (const Change& change : comparison.group_changes) {
    const bool tells_where = change.verdict != Verdict::same && !groups.outer.contains(change.path);
    if (tells_where || groups.shown.contains(change.path)) rows.push_back(change);
  }
  std::ranges::stable_sort(rows, std::greater(), [&comparison](const Change& row) {
    const double excess_ms =
        row.after_ms.value_or(0) - comparison.drift * row.before_ms.value_or(0);
    return std::pair(row.verdict != Verdict::same, std::abs(excess_ms));
  });
  return rows;
}

}  // namespace layerprof::analyze
