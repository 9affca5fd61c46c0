#include "analyze/compare/line_up.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "platform/error.h"

namespace layerprof::analyze {
namespace {

struct Entry {
  double ms = 0;
  double variance = 0;
  std::string kernel;
  bool is_outside_model = false;
};
using Entries = std::map<std::string, Entry>;
using Repeats = std::span<const Result* const>;

double variance_of_mean(const Result& result, Figure stddev) {
  const auto runs =
      static_cast<double>(std::max<int64_t>(result.runs.value_or(1) - result.dropped_runs, 1));
  return stddev.value_or(0) * stddev.value_or(0) / runs;
}

bool has_device_times(const Result* result) {
  if (result->is_waiting_for_device()) return false;
  return result->is_device_clock || !result->kernels.empty() ||
         (!result->layers.empty() && result->layers.front().device_ms);
}

Entries layer_entries(const Result& result, bool on_device) {
  Entries entries;
  if (!result.has_named_layers()) return entries;
  for (const LayerRow& layer : result.layers) {
    const double ms = on_device && !result.is_device_clock
                          ? layer.device_self_ms.value_or(0)
                          : layer.self_ms.value_or(0) + layer.backward_self_ms.value_or(0);
    const double stddev = layer.self_ms == layer.total_ms ? layer.stddev_ms.value_or(0) : 0;
    if (ms > 0)
      entries[layer.path] = {ms, variance_of_mean(result, stddev), layer.kernel,
                             layer.role != profile::LayerRole::model};
  }
  std::map<std::string_view, Figure> longest;
  for (const NodeRow& node : result.nodes) {
    if (!node.layer || !entries.contains(*node.layer) || node.self_ms <= longest[*node.layer])
      continue;
    longest[*node.layer] = node.self_ms;
    entries[*node.layer].kernel = node.kernel.empty() ? node.op : node.kernel;
  }
  return entries;
}

Entries op_entries(const Result& result, bool on_device) {
  Entries entries;
  for (const OpRow& op : result.ops) {
    const Figure ms = on_device && !result.is_device_clock ? op.device_ms : op.self_ms;
    if (ms > 0.0) entries[op.name] = {*ms, variance_of_mean(result, op.stddev_ms)};
  }
  return entries;
}

Entries kernel_entries(const Result& result, bool) {
  Entries entries;
  for (const CallRow& kernel : result.kernels) {
    if (kernel.total_ms > 0.0) entries[kernel.name].ms += *kernel.total_ms;
  }
  return entries;
}

// The smaller of the shares of each side's time that the other side has a row for.
double overlap(const Entries& first, const Entries& second) {
  const auto covered = [](const Entries& ours, const Entries& theirs) {
    double common = 0;
    double all = 0;
    for (const auto& [name, entry] : ours) {
      all += entry.ms;
      if (theirs.contains(name) && !entry.is_outside_model) common += entry.ms;
    }
    return all > 0 ? common / all : 0;
  };
  return std::min(covered(first, second), covered(second, first));
}

// A layer that one side has fused into several others, as a ReLU that is called twice can be.
struct SharedLayer {
  std::string path;
  double ms = 0;  // On the side that runs it apart.
  std::set<std::string> owners;
};

// Sets of layers that share one row. The row is named after the set's leader.
class FusedSets {
 public:
  std::string leader_of(std::string name) const {
    for (auto next = leaders_.find(name); next != leaders_.end(); next = leaders_.find(name))
      name = next->second;
    return name;
  }

  // Merges each layer with the one that it is fused into, if the other side does not fuse the two.
  // A layer that is fused into several is returned instead, since it would join them all.
  std::vector<SharedLayer> merge_fused(const Result& fused, const Result& other,
                                       const Entries& other_entries) {
    std::map<std::string_view, const LayerRow*> others;
    for (const LayerRow& layer : other.layers) others[layer.path] = &layer;
    std::vector<SharedLayer> shared;
    for (const LayerRow& layer : fused.layers) {
      const auto entry = other_entries.find(layer.path);
      if (entry == other_entries.end()) continue;
      std::set<std::string> owners(layer.fused_into.begin(), layer.fused_into.end());
      for (const std::string& owner : others.at(layer.path)->fused_into) owners.erase(owner);
      if (owners.size() == 1) merge(layer.path, *owners.begin());
      if (owners.size() > 1) shared.push_back({layer.path, entry->second.ms, std::move(owners)});
    }
    return shared;
  }

  // An exporter may fold a batch norm into its convolution, and leave no trace. That convolution is
  // taken to be the one defined just before it, unless two are defined in a row there.
  void merge_folded_norms(const Result& model, const Result& exported) {
    if (exported.executor() == Executor::other) return;
    std::set<std::string_view> kept;
    for (const LayerRow& layer : exported.layers) kept.insert(layer.path);
    const auto is_convolution_beside = [&model](size_t index, const LayerRow& norm) {
      const LayerRow& layer = model.layers[index];
      return layer.parent == norm.parent && layer.type.starts_with("Conv");
    };
    for (size_t index = 2; index < model.layers.size(); ++index) {
      const LayerRow& norm = model.layers[index];
      const std::string& before = model.layers[index - 1].path;
      if (norm.type.starts_with("BatchNorm") && !kept.contains(norm.path) &&
          kept.contains(before) && is_convolution_beside(index - 1, norm) &&
          !is_convolution_beside(index - 2, norm)) {
        merge(norm.path, before);
      }
    }
  }

 private:
  void merge(const std::string& layer, const std::string& owner) {
    const std::string ours = leader_of(layer);
    const std::string theirs = leader_of(owner);
    if (ours != theirs) leaders_[ours] = theirs;
  }

  std::map<std::string, std::string> leaders_;
};

// Any part of a shared layer's time may have moved into each of its owners.
void allow_for_shared_layers(const std::vector<SharedLayer>& shared, bool is_fused_after,
                             const FusedSets& groups, std::map<std::string, LinedUpRow>& rows) {
  for (const SharedLayer& layer : shared) {
    LinedUpRow& own_row = rows.at(groups.leader_of(layer.path));
    if (is_fused_after) own_row.least_fusion_ratio = 0;
    if (!is_fused_after) own_row.most_fusion_ratio = INFINITY;
    for (const std::string& owner : layer.owners) {
      const auto found = rows.find(groups.leader_of(owner));
      if (found == rows.end()) continue;
      LinedUpRow& row = found->second;
      const std::vector<double>& apart = (is_fused_after ? row.before : row.after).ms;
      if (apart.empty()) continue;
      const double growth = 1 + layer.ms / apart.front();
      if (is_fused_after) row.most_fusion_ratio *= growth;
      if (!is_fused_after) row.least_fusion_ratio /= growth;
    }
  }
}

Figure whole_ms(const Result& result, const Entries& entries, bool on_device, bool is_unprofiled) {
  if (is_unprofiled) return result.wall_ms->mean;
  if (on_device && result.device.busy_ms) return result.device.busy_ms;
  if ((!on_device || result.is_device_clock) && result.profiled_ms) return result.profiled_ms;
  double sum = 0;
  for (const auto& [name, entry] : entries) sum += entry.ms;
  return sum;
}

std::vector<LinedUpRow> line_up_groups(Repeats before, Repeats after, bool on_device) {
  std::map<std::string, LinedUpRow> rows;
  for (const auto& [side, member] :
       {std::pair(before, &LinedUpRow::before), std::pair(after, &LinedUpRow::after)}) {
    for (const Result* result : side) {
      for (const GroupRow& group : result->groups) {
        const double ms = on_device && !result->is_device_clock
                              ? group.device_ms.value_or(0)
                              : group.total_ms.value_or(0) + group.backward_ms.value_or(0);
        if (ms > 0) (rows[group.path].*member).ms.push_back(ms);
      }
    }
  }
  std::vector<LinedUpRow> lined;
  for (auto& [path, row] : rows) lined.emplace_back(std::move(row)).name = path;
  return lined;
}

}  // namespace

LineUp line_up(Repeats before, Repeats after) {
  LineUp lined{.is_device_clock = std::ranges::all_of(before, has_device_times) &&
                                  std::ranges::all_of(after, has_device_times)};
  using Lister = Entries (*)(const Result&, bool);
  constexpr std::pair<ComparedRows, Lister> choices[] = {{ComparedRows::layers, layer_entries},
                                                         {ComparedRows::operators, op_entries},
                                                         {ComparedRows::kernels, kernel_entries}};
  // A later choice is used only if the earlier ones match too little of the time.
  constexpr double enough = 0.3;
  Lister list = nullptr;
  double best = 0;
  for (const auto& [name, lister] : choices) {
    const double share = overlap(lister(*before[0], lined.is_device_clock),
                                 lister(*after[0], lined.is_device_clock));
    if (best < enough && share > best)
      std::tie(best, lined.rows_are, list) = std::tie(share, name, lister);
  }
  if (list == nullptr) {
    throw Error(
        fmt::format("{} and {} have no layer, operator or kernel in common; compare two "
                    "profiles of one model",
                    before[0]->label(), after[0]->label()));
  }

  FusedSets groups;
  std::vector<SharedLayer> shared_before;
  std::vector<SharedLayer> shared_after;
  if (list == layer_entries) {
    shared_before =
        groups.merge_fused(*before[0], *after[0], list(*after[0], lined.is_device_clock));
    shared_after =
        groups.merge_fused(*after[0], *before[0], list(*before[0], lined.is_device_clock));
    groups.merge_folded_norms(*before[0], *after[0]);
    groups.merge_folded_norms(*after[0], *before[0]);
  }
  const auto has_wall = [](const Result* result) { return result->wall_ms.has_value(); };
  const bool is_unprofiled =
      std::ranges::all_of(before, has_wall) && std::ranges::all_of(after, has_wall);
  std::map<std::string, LinedUpRow> rows;
  const auto read = [&](Repeats side, Readings LinedUpRow::* member) {
    for (const Result* result : side) {
      const Entries entries = list(*result, lined.is_device_clock);
      Entries sums;
      for (const auto& [name, entry] : entries) {
        const std::string leader = groups.leader_of(name);
        Entry& sum = sums[leader];
        sum = {sum.ms + entry.ms, sum.variance + entry.variance,
               name == leader ? entry.kernel : sum.kernel};
        std::vector<std::string>& merged = rows[leader].merged;
        if (name != leader && std::ranges::count(merged, name) == 0) merged.push_back(name);
      }
      for (const auto& [name, sum] : sums) {
        Readings& readings = rows[name].*member;
        readings.ms.push_back(sum.ms);
        readings.variance += sum.variance;
        readings.kernel = sum.kernel;
      }
      Readings& whole = lined.whole.*member;
      whole.ms.push_back(*whole_ms(*result, entries, lined.is_device_clock, is_unprofiled));
      whole.variance += variance_of_mean(
          *result, is_unprofiled ? result->wall_ms->stddev : result->profiled_stddev_ms);
    }
  };
  read(before, &LinedUpRow::before);
  read(after, &LinedUpRow::after);
  allow_for_shared_layers(shared_before, false, groups, rows);
  allow_for_shared_layers(shared_after, true, groups, rows);
  for (auto& [name, row] : rows) {
    row.name = name.empty() ? "(own work)" : name;  // The empty path is that of the whole run.
    lined.rows.push_back(std::move(row));
  }
  if (list == layer_entries && !before[0]->groups.empty() && !after[0]->groups.empty()) {
    lined.groups = line_up_groups(before, after, lined.is_device_clock);
  }
  return lined;
}

}  // namespace layerprof::analyze
