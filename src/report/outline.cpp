#include "report/outline.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <queue>
#include <set>
#include <span>
#include <tuple>

#include "analyze/tables/repeated_blocks.h"
#include "measure/statistics.h"
#include "report/selection.h"

namespace layerprof::report {
namespace {

using analyze::LayerRow;

// With the heading and the findings, this fills the first screen of a large terminal.
constexpr size_t row_budget = 40;
constexpr double least_outline_share = 0.01;
constexpr double least_share_to_open = 0.04;
constexpr double alike_share = 0.25;  // How far apart the times of blocks that are alike may be.
constexpr size_t most_siblings = 24;
constexpr size_t fewest_top_rows = 10;  // Even if each is under the least share.
constexpr size_t deepest_indent = 10;

class Outliner {
 public:
  Outliner(const std::vector<LayerRow>& layers, const Options& options)
      : layers_(layers),
        options_(options),
        folds_(!options.all && !options.depth && options.filter.empty()),
        children_(layers.size()),
        rest_(layers.size()),
        repeats_(layers.size()),
        copies_(layers.size(), 1),
        is_open_(layers.size(), true) {
    link_children();
    if (folds_) fold();
    if (options.sort.empty()) return;
    const Order<LayerRow> order = order_by<LayerRow>(options.sort);
    for (std::vector<int>& siblings : children_) {
      std::ranges::stable_sort(siblings, order,
                               [this](int id) -> const LayerRow& { return layers_[id]; });
    }
  }

  Outline write(const std::string& root_name) && {
    // A stack of our own, since a tree can be deeper than the call stack.
    std::vector<std::pair<OutlineRow, int>> pending;
    for (const int top : tops_) {
      const std::string& path = layers_[top].path;
      pending.push_back({{.layers = {top}, .name = path.empty() ? root_name : path}, 0});
    }
    std::ranges::reverse(pending);
    while (!pending.empty()) {
      auto [row, depth] = std::move(pending.back());
      pending.pop_back();
      if (!row.is_rest) {
        if (depth > 0) join_only_children(row);
        const int id = row.layers.front();
        row.is_open = is_open_[id] && options_.depth != depth && !children_[id].empty();
        outline_.is_folded |= !row.is_open && !children_[id].empty();
      }
      if (row.is_open) push_children(row, depth, pending);
      outline_.is_folded |= row.is_rest;
      outline_.rows.push_back(std::move(row));
    }
    return std::move(outline_);
  }

 private:
  // A filter keeps the layers that match, all that is in them, and the way to them.
  void link_children() {
    std::vector<bool> is_wanted(layers_.size());
    for (size_t id = 0; id < layers_.size(); ++id) {
      const int parent = layers_[id].parent;
      is_wanted[id] = (parent >= 0 && is_wanted[parent]) || passes(layers_[id], options_.filter);
    }
    for (size_t id = layers_.size(); id-- > 0;) {
      if (is_wanted[id] && layers_[id].parent >= 0) is_wanted[layers_[id].parent] = true;
    }
    for (int id = 0; id < std::ssize(layers_); ++id) {
      const LayerRow& layer = layers_[id];
      const bool took_no_time =
          weight_of(layer) == 0 && (layer.calls == 0.0 || !layer.fused_into.empty());
      if (!is_wanted[id] || (folds_ && took_no_time && layer.parent >= 0)) continue;
      (layer.parent < 0 ? tops_ : children_[layer.parent]).push_back(id);
    }
  }

  // A container with one child and no work of its own would only repeat the child's row.
  bool is_wrapper(int id) const {
    return folds_ && children_[id].size() == 1 && rest_[id].empty() &&
           repeats_[children_[id].front()].empty() &&
           weight_of(layers_[id]) == weight_of(layers_[children_[id].front()]);
  }

  void join_only_children(OutlineRow& row) const {
    while (is_wrapper(row.layers.front())) {
      row.layers.front() = children_[row.layers.front()].front();
      row.name += "." + own_name(row.layers.front());
    }
  }

  std::string own_name(int id) const { return std::string(analyze::own_name(layers_, id)); }

  void push_children(const OutlineRow& parent, int depth,
                     std::vector<std::pair<OutlineRow, int>>& pending) const {
    const int id = parent.layers.front();
    std::vector<OutlineRow> rows;
    for (const int child : children_[id]) {
      rows.push_back({.layers = {child}, .name = own_name(child)});
      if (repeats_[child].empty()) continue;
      rows.push_back(
          {.layers = repeats_[child],
           .name = fmt::format("… {} more like {}", repeats_[child].size(), own_name(child)),
           .is_rest = true});
    }
    if (!rest_[id].empty()) {
      rows.push_back({.layers = rest_[id],
                      .name = fmt::format("… {} more", rest_[id].size()),
                      .is_rest = true});
    }
    for (auto row = rows.rbegin(); row != rows.rend(); ++row) {
      const bool is_last = row == rows.rbegin();
      row->branches = parent.below + (is_last ? "└─ " : "├─ ");
      row->below = parent.below;
      if (static_cast<size_t>(depth) < deepest_indent) row->below += is_last ? "   " : "│  ";
      // Where the lines stop going deeper, a number says how deep a layer is.
      if (static_cast<size_t>(depth) > deepest_indent)
        row->branches += fmt::format("[{}] ", depth + 1);
      pending.emplace_back(std::move(*row), depth + 1);
    }
  }

  // A layer's time, with that of all the layers that it stands for.
  double importance(int id) const { return weight_of(layers_[id]) * copies_[id]; }

  // Children that repeat one block are folded into a single row after the first of them. A block
  // that takes much longer than the others keeps its own row.
  void set_repeats_aside(int id) {
    constexpr size_t fewest_alike = 3;  // A row for fewer would save nothing.
    using Likeness = std::tuple<std::string, analyze::Figure, std::vector<std::string>>;
    std::map<Likeness, std::vector<int>> blocks;
    for (const int child : children_[id]) {
      copies_[child] = copies_[id];
      if (child_names_[child].empty() || leads_to_heaviest_[child]) continue;
      blocks[{layers_[child].type, layers_[child].flops, child_names_[child]}].push_back(child);
    }
    std::set<int> repeats;
    for (auto& [likeness, alike] : blocks) {
      std::vector<double> weights;
      for (const int block : alike) weights.push_back(weight_of(layers_[block]));
      const double usual = measure::median(weights);
      std::erase_if(alike, [&](int block) {
        // Where the work is unknown, only their times say that blocks are alike.
        const double ratio = weight_of(layers_[block]) / usual;
        return layers_[block].flops ? ratio > 1.5 : std::abs(ratio - 1) > alike_share;
      });
      if (alike.size() < fewest_alike) continue;
      repeats_[alike.front()].assign(alike.begin() + 1, alike.end());
      copies_[alike.front()] *= static_cast<double>(alike.size());
      repeats.insert(alike.begin() + 1, alike.end());
    }
    std::erase_if(children_[id], [&](int child) { return repeats.contains(child); });
  }

  // Moves a layer's small children to its row of the rest, and says whether any are left.
  bool set_small_children_aside(int id, double least_weight) {
    std::vector<int> by_weight = children_[id];
    std::ranges::stable_sort(by_weight, std::greater(),
                             [this](int child) { return importance(child); });
    auto shown = static_cast<size_t>(std::ranges::count_if(
        by_weight, [&](int child) { return importance(child) >= least_weight; }));
    if (shown == 0 && layers_[id].parent < 0) shown = fewest_top_rows;
    if (shown == 0) return false;
    shown = std::min(shown, most_siblings);
    if (shown + 1 >= by_weight.size()) return true;  // A row for the rest would save nothing.
    for (const int child : std::span(by_weight).subspan(shown)) {
      rest_[id].push_back(child);
      rest_[id].insert(rest_[id].end(), repeats_[child].begin(), repeats_[child].end());
    }
    by_weight.resize(shown);
    std::ranges::sort(by_weight);
    children_[id] = std::move(by_weight);
    return true;
  }

  // Whether an earlier sibling has children of the same names, and takes about as long.
  bool resembles_a_sibling(int id) const {
    return repeats_[id].empty() &&
           std::ranges::any_of(children_[layers_[id].parent], [&](int sibling) {
             const double weight = weight_of(layers_[sibling]);
             return sibling < id &&
                    std::abs(weight_of(layers_[id]) - weight) <= alike_share * weight &&
                    child_names_[sibling] == child_names_[id];
           });
  }

  size_t count_rows_in(int id) const {
    const auto has_repeats = [this](int child) { return !repeats_[child].empty(); };
    return children_[id].size() + std::ranges::count_if(children_[id], has_repeats) +
           (rest_[id].empty() ? 0 : 1);
  }

  // Marks the ancestors of a layer whose own time is far above all others, so that it is never
  // folded away.
  std::vector<bool> find_way_to_heaviest() const {
    constexpr double margin = 1.25;
    std::vector<bool> is_on_the_way(layers_.size(), false);
    const LayerRow& heaviest = *std::ranges::max_element(layers_, {}, &LayerRow::self_ms);
    const bool stands_out = std::ranges::all_of(layers_, [&](const LayerRow& other) {
      return &other == &heaviest || margin * other.self_ms.value_or(0) < heaviest.self_ms;
    });
    for (int id = heaviest.parent; stands_out && id >= 0; id = layers_[id].parent) {
      is_on_the_way[id] = true;
    }
    return is_on_the_way;
  }

  // Opens the heaviest layers first, for as long as there is room, and never a repeated block.
  void fold() {
    size_t rows = tops_.size();
    for (const std::vector<int>& siblings : children_) rows += siblings.size();
    for (int id = 0; id < std::ssize(layers_); ++id) rows -= is_wrapper(id) ? 1 : 0;
    if (rows <= row_budget) return;

    double whole = 0;
    for (const int top : tops_) whole += weight_of(layers_[top]);
    leads_to_heaviest_ = find_way_to_heaviest();
    for (const std::vector<int>& siblings : children_) {
      std::vector<std::string>& names = child_names_.emplace_back();
      for (const int child : siblings) names.push_back(own_name(child));
    }

    is_open_.assign(layers_.size(), false);
    std::priority_queue<std::tuple<bool, double, int>> closed;
    for (const int top : tops_) closed.emplace(true, weight_of(layers_[top]), top);
    rows = tops_.size();
    while (!closed.empty()) {
      const auto [must_open, weight, id] = closed.top();
      closed.pop();
      if (!must_open && weight < least_share_to_open * whole && !is_wrapper(id)) continue;
      if (children_[id].empty() || (!must_open && resembles_a_sibling(id))) continue;
      set_repeats_aside(id);
      if (!is_wrapper(id)) {
        if (!set_small_children_aside(id, least_outline_share * whole)) continue;
        const size_t added = count_rows_in(id);
        if (!must_open && rows + added > row_budget) return;
        rows += added;
      }
      is_open_[id] = true;
      for (const int child : children_[id]) {
        closed.emplace(leads_to_heaviest_[child], importance(child), child);
      }
    }
  }

  const std::vector<LayerRow>& layers_;
  const Options& options_;
  bool folds_;
  std::vector<int> tops_;
  std::vector<std::vector<int>> children_;
  std::vector<std::vector<int>> rest_;
  std::vector<std::vector<int>> repeats_;  // The siblings that each layer stands for.
  std::vector<double> copies_;             // How many it stands for, counting its parents' repeats.
  std::vector<std::vector<std::string>> child_names_;  // Before any was set aside.
  std::vector<bool> leads_to_heaviest_;
  std::vector<bool> is_open_;
  Outline outline_;
};

}  // namespace

double weight_of(const LayerRow& layer) {
  return std::max(layer.total_ms.value_or(0) + layer.backward_ms.value_or(0),
                  layer.device_ms.value_or(0));
}

Outline make_outline(const std::vector<LayerRow>& layers, const std::string& root_name,
                     const Options& options) {
  if (!options.top) return Outliner(layers, options).write(root_name);
  Outline outline;
  Options ranked = options;
  if (options.sort.empty() && !layers.empty() && layers.front().device_ms)
    ranked.sort = "device_self_ms";
  for (const int id : select_rows(layers, ranked)) {
    outline.rows.push_back(
        {.layers = {id}, .name = layers[id].path.empty() ? "(own work)" : layers[id].path});
  }
  return outline;
}

}  // namespace layerprof::report
