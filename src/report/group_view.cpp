#include "report/group_view.h"

#include <fmt/format.h>

#include <cmath>
#include <map>

#include "analyze/tables/groups.h"
#include "platform/time_scale.h"

namespace layerprof::report {
namespace {

// A layer that holds nothing but its blocks is left out, so that they are named "encoder.layer.*",
// and not "*" under "encoder.layer".
std::vector<analyze::LayerRow> without_bare_lists(analyze::GroupTree tree) {
  std::vector<int> children(tree.rows.size(), 0);
  std::vector<bool> holds_blocks(tree.rows.size(), false);
  std::vector<bool> is_bare(tree.rows.size(), false);
  for (size_t id = tree.rows.size(); id-- > 1;) {
    const analyze::LayerRow& row = tree.rows[id];
    const bool has_own_time =
        row.self_ms > 0.0 || row.backward_self_ms > 0.0 || row.device_self_ms > 0.0;
    is_bare[id] =
        children[id] == 1 && holds_blocks[id] && !has_own_time && !tree.groups[id].is_block;
    ++children[row.parent];
    if (tree.groups[id].is_block || is_bare[id]) holds_blocks[row.parent] = true;
  }
  std::vector<analyze::LayerRow> rows;
  std::vector<int> places;  // A row that is left out has its parent's.
  for (analyze::LayerRow& row : tree.rows) {
    if (row.parent >= 0) row.parent = places[row.parent];
    const bool is_left_out = is_bare[places.size()];
    places.push_back(is_left_out ? row.parent : static_cast<int>(rows.size()));
    if (!is_left_out) rows.push_back(std::move(row));
  }
  return rows;
}

}  // namespace

bool is_first_look(const Options& options) {
  return !options.view && !options.all && !options.depth && !options.top && !options.events &&
         options.sort.empty() && options.filter.empty();
}

bool wants_groups(const analyze::Result& result, const Options& options) {
  if (options.view == View::groups) return true;
  return is_first_look(options) && !result.context.tuning && analyze::is_made_of_blocks(result);
}

analyze::Result with_groups_as_layers(const analyze::Result& result) {
  analyze::Result grouped = result;
  analyze::GroupTree tree = analyze::group_layers(result);
  std::map<std::string_view, const std::string*> group_of;
  for (size_t id = 0; id < result.layers.size(); ++id) {
    group_of[result.layers[id].path] = &tree.rows[tree.row_of_layer[id]].path;
  }
  for (analyze::NodeRow& node : grouped.nodes) {
    const auto group = node.layer ? group_of.find(*node.layer) : group_of.end();
    if (group != group_of.end()) node.layer = *group->second;
  }
  grouped.layers = without_bare_lists(std::move(tree));
  grouped.groups.clear();
  grouped.layer_ops.clear();  // They refer to the layers by number.
  return grouped;
}

std::vector<std::string> describe_odd_blocks(const analyze::Result& result) {
  constexpr size_t most_sentences = 3;
  constexpr double least_difference_in_work = 0.1;
  std::vector<std::string> sentences;
  if (result.groups.empty()) return sentences;
  for (const analyze::OddBlock& odd :
       analyze::find_odd_blocks(result, analyze::group_layers(result))) {
    if (sentences.size() == most_sentences) break;
    const std::string& path = result.layers[odd.layer].path;
    std::string text = fmt::format("{} differs from its siblings: it takes {} where they take {}",
                                   path, format_time(odd.ms), format_time(odd.usual_ms));
    if (odd.flops_ratio) {
      text += std::abs(*odd.flops_ratio - 1) < least_difference_in_work
                  ? ", for the same FLOPs"
                  : fmt::format(", for {:.1f} times the FLOPs", *odd.flops_ratio);
    }
    if (odd.cause)
      text += fmt::format(". Most of the difference is in {}", result.layers[*odd.cause].path);
    sentences.push_back(text + ".");
  }
  return sentences;
}

}  // namespace layerprof::report
