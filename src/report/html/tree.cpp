#include "report/html/tree.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "analyze/tables/call_tree.h"
#include "graph/categories.h"
#include "graph/graph.h"
#include "report/views.h"

namespace layerprof::report {
namespace {

using analyze::accumulate;
using analyze::Call;
using analyze::LayerRow;
using analyze::no_call;
using analyze::Result;
using profile::Profile;

constexpr size_t most_families = 5;  // As many colours as everyone can tell apart.
constexpr double least_family_share = 0.003;
constexpr size_t most_shapes = 4;

TreeRow describe_layer(const Result& result, const LayerRow& layer) {
  TreeRow row{.parent = layer.parent,
              .kind = profile::SiteKind::layer,
              .name = layer.path.empty() ? root_name(result) : layer.path,
              .type = layer.type,
              .calls = layer.calls,
              .total_ms = layer.total_ms,
              .stddev_ms = layer.stddev_ms,
              .own_ms = layer.self_ms,
              .backward_ms = layer.backward_ms,
              .device_ms = layer.device_ms,
              .executed = layer.executed};
  accumulate(row.own_ms, layer.backward_self_ms);
  if (layer.parent >= 0) {
    const std::string prefix = result.layers[layer.parent].path + ".";
    if (row.name.starts_with(prefix) && row.name != prefix) row.name.erase(0, prefix.size());
  }
  return row;
}

std::vector<std::string> list_shapes(const Profile& profile, const Call& call,
                                     std::vector<profile::TensorInfo> profile::Site::* tensors) {
  std::vector<std::string> lines;
  for (const profile::SiteId site : call.sites) {
    std::vector<std::string> shapes;
    for (const profile::TensorInfo& tensor : profile.sites[site].*tensors) {
      if (!tensor.shape.empty()) shapes.push_back(graph::format_shape(tensor.shape));
    }
    std::string line = fmt::format("{}", fmt::join(shapes, ", "));
    if (line.empty() || std::ranges::count(lines, line) > 0) continue;
    lines.push_back(lines.size() < most_shapes ? std::move(line) : "and other shapes");
    if (lines.size() > most_shapes) break;
  }
  return lines;
}

std::string name_of(const Profile& profile, const Call& call) {
  constexpr std::string_view autograd_prefix = "autograd::engine::evaluate_function: ";
  const std::string& name = profile.strings[profile.sites[call.sites.front()].name];
  return name.starts_with(autograd_prefix) ? name.substr(autograd_prefix.size()) : name;
}

TreeRow describe_call(const Profile& profile, const Call& call) {
  const profile::Site& site = profile.sites[call.sites.front()];
  TreeRow row{
      .kind = call.kind,
      .name = name_of(profile, call),
      .type = site.op == site.name ? "" : profile.strings[site.op],
      .is_backward = call.is_backward,
      .calls = call.count,
      .stddev_ms = call.stddev_ms,
      .own_ms = call.self_ms,
      .device_ms = call.device_ms,
      .executed = call.work.throughput_in(call.total_ms, call.device_ms),
      .inputs = list_shapes(profile, call, &profile::Site::inputs),
      .outputs = list_shapes(profile, call, &profile::Site::outputs),
      .kernel = profile.strings[is_device_work(site.kind) ? site.symbol : site.kernel],
      .provider =
          profile.strings[site.kind == profile::SiteKind::node ? site.provider : site.domain]};
  (call.is_backward ? row.backward_ms : row.total_ms) = call.total_ms;
  for (const profile::ModelNodeId source : site.sources) {
    row.sources.push_back(profile.strings[profile.model_nodes[source].name]);
  }
  return row;
}

void take_in(const Profile& profile, const Call& wrapped, TreeRow& row) {
  accumulate(row.own_ms, wrapped.self_ms);
  std::string name = name_of(profile, wrapped);
  if (name != row.name) row.wrapped.push_back(std::move(name));
  if (row.inputs.empty()) row.inputs = list_shapes(profile, wrapped, &profile::Site::inputs);
}

// The row's category of work. An operator of no known category is a family by itself.
std::string_view family_of(const TreeRow& row) {
  if (!row.kind) return "";
  const bool is_typed = row.kind == profile::SiteKind::layer || !row.type.empty();
  const std::string& name = is_typed ? row.type : row.name;
  const graph::Category category = row.kind == profile::SiteKind::kernel
                                       ? graph::category_of_kernel(name)
                                       : graph::category_of_operator(name);
  return category == graph::Category::unknown ? name : graph::name_of(category);
}

class TreeBuilder {
 public:
  explicit TreeBuilder(const Result& result) : result_(result), rows_(tree_.rows) {}

  PageTree build() && {
    for (const LayerRow& layer : result_.layers) rows_.push_back(describe_layer(result_, layer));
    rest_ = static_cast<int>(rows_.size());
    rows_.push_back({.name = result_.layers.empty() ? root_name(result_) : "unattributed",
                     .total_ms = result_.unattributed_ms,
                     .stddev_ms = result_.unattributed_stddev_ms,
                     .device_ms = result_.device.unattributed_ms});
    if (result_.recording) add_calls(*result_.recording);
    for (const Clock clock : {host_clock, device_clock}) set_widths(clock);
    assign_families();
    tree_.passes = {analyze::host_passes(result_), analyze::device_passes(result_, calls_)};
    const bool is_rest_empty = std::ssize(rows_) == rest_ + 1 && rows_[rest_].width == ByClock{};
    if (is_rest_empty) rows_.pop_back();
    return std::move(tree_);
  }

 private:
  // The longest come first, at every level.
  void add_calls(const Profile& profile) {
    calls_ = analyze::gather_calls(profile);
    callees_.resize(calls_.size());
    std::vector<int> order(calls_.size());
    for (int id = 0; id < std::ssize(calls_); ++id) order[id] = id;
    std::ranges::stable_sort(order, std::greater(), [this](int id) {
      return std::tuple(!calls_[id].is_backward, calls_[id].device_ms, calls_[id].total_ms);
    });
    for (const int id : order) {
      if (calls_[id].caller != no_call) callees_[calls_[id].caller].push_back(id);
    }
    std::vector<analyze::WorkSum> own_work(result_.layers.size());
    for (const int id : order) {
      const Call& call = calls_[id];
      if (call.caller != no_call) continue;
      add_call(profile, id, call.layer == profile::no_layer ? rest_ : call.layer);
      if (call.layer != profile::no_layer) own_work[call.layer].add(call.work);
    }
    for (const analyze::WorkSum& work : own_work) tree_.own_work.push_back(work.throughput());
  }

  // PyTorch reaches a kernel through four or five nested operators, whose rows would all be alike.
  // So a callee is merged into its caller if it has the same name, or if it is the only callee and
  // has most of the time.
  bool is_wrapped(const Profile& profile, int callee, const TreeRow& row, bool is_only) const {
    constexpr double least_share = 0.5;
    const Call& call = calls_[callee];
    if (call.kind != profile::SiteKind::op && call.kind != profile::SiteKind::backward_op)
      return false;
    return name_of(profile, call) == row.name ||
           (is_only && call.total_ms >= least_share * calls_[call.caller].total_ms.value_or(0));
  }

  void add_call(const Profile& profile, int id, int parent) {
    TreeRow row = describe_call(profile, calls_[id]);
    row.parent = parent;
    std::vector<int> callees = callees_[id];
    for (auto callee = callees.begin(); callee != callees.end();) {
      if (!is_wrapped(profile, *callee, row, callees.size() == 1)) {
        ++callee;
        continue;
      }
      const int wrapped = *callee;
      take_in(profile, calls_[wrapped], row);
      callee =
          callees.insert(callees.erase(callee), callees_[wrapped].begin(), callees_[wrapped].end());
    }
    const auto place = static_cast<int>(rows_.size());
    rows_.push_back(std::move(row));
    for (const int callee : callees) add_call(profile, callee, place);
  }

  // Where threads overlap, a layer's time is divided among them but an operator's is not. So a
  // layer's calls may have to be narrowed to fit its own time.
  void set_widths(Clock clock) {
    std::vector<double> in_layers(rest_ + 1, 0);
    std::vector<double> in_calls(rest_ + 1, 0);
    for (int id = 0; id < std::ssize(rows_); ++id) {
      TreeRow& row = rows_[id];
      const double ms = clock == host_clock ? row.total_ms.value_or(0) + row.backward_ms.value_or(0)
                                            : row.device_ms.value_or(0);
      row.width[clock] = std::max(ms, 0.0);
      if (row.parent == no_row || row.parent > rest_) continue;
      (id > rest_ ? in_calls : in_layers)[row.parent] += row.width[clock];
    }
    // A table need not state its total.
    const TreeRow& rest = rows_[rest_];
    if (!(clock == host_clock ? rest.total_ms : rest.device_ms)) {
      rows_[rest_].width[clock] = in_calls[rest_];
    }

    std::vector<double> scales(rows_.size(), 1);
    for (int id = 0; id < std::ssize(rows_); ++id) {
      TreeRow& row = rows_[id];
      if (row.parent == no_row) tree_.whole[clock] += row.width[clock];
      if (id > rest_) {
        scales[id] = scales[row.parent];
        row.width[clock] *= scales[id];
      } else if (in_calls[id] > 0) {
        scales[id] = std::clamp((row.width[clock] - in_layers[id]) / in_calls[id], 0.0, 1.0);
      }
    }
  }

  // Operators have families, and so do the layers whose operators are not known.
  void assign_families() {
    const Clock clock = tree_.main_clock();
    std::vector<int> heaviest_child(rows_.size(), no_row);
    for (int id = 0; id < std::ssize(rows_); ++id) {
      if (rows_[id].parent == no_row) continue;
      int& heaviest = heaviest_child[rows_[id].parent];
      if (heaviest == no_row || rows_[id].width[clock] > rows_[heaviest].width[clock])
        heaviest = id;
    }
    std::vector<std::string_view> names(rows_.size());
    std::map<std::string_view, double> times;
    for (int id = 0; id < std::ssize(rows_); ++id) {
      const bool is_leaf_layer = id <= rest_ && heaviest_child[id] == no_row;
      const bool is_outermost_call = id > rest_ && rows_[id].parent <= rest_;
      if (is_leaf_layer || is_outermost_call) names[id] = family_of(rows_[id]);
      times[names[id]] += rows_[id].width[clock];
    }
    const double least_ms = least_family_share * tree_.whole[clock];
    std::erase_if(times, [least_ms](const auto& entry) {
      return entry.first.empty() || entry.second <= least_ms;
    });
    while (!times.empty() && tree_.families.size() < most_families) {
      const auto longest =
          std::ranges::max_element(times, {}, [](const auto& entry) { return entry.second; });
      tree_.families.emplace_back(longest->first);
      times.erase(longest);
    }

    for (int id = 0; id < std::ssize(rows_); ++id) {
      TreeRow& row = rows_[id];
      const auto family = std::ranges::find(tree_.families, names[id]);
      if (family != tree_.families.end()) row.family = family - tree_.families.begin();
      if (row.parent > rest_) row.family = rows_[row.parent].family;
    }
    for (int id = 0; id < rest_; ++id) {
      if (heaviest_child[id] > rest_) rows_[id].family = rows_[heaviest_child[id]].family;
    }
  }

  const Result& result_;
  PageTree tree_;
  std::vector<TreeRow>& rows_;
  int rest_ = 0;  // The row after the layers' and before the calls'.
  std::vector<Call> calls_;
  std::vector<std::vector<int>> callees_;
};

}  // namespace

PageTree make_tree(const Result& result) { return TreeBuilder(result).build(); }

}  // namespace layerprof::report
