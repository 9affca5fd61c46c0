#include "analyze/tables/node_table.h"

#include "analyze/tables/roofline.h"

namespace layerprof::analyze {

using profile::Profile;
using profile::Site;

NodeRow describe_node(const Profile& profile, const Site& site,
                      std::span<const SpannedLayer> spanned) {
  const auto path_of = [&](profile::LayerId id) {
    return profile.strings[profile.layers[id].path];
  };
  NodeRow row{.name = profile.strings[site.name],
              .op = profile.strings[site.op],
              .input_shapes = site.input_shapes(),
              .provider = profile.strings[site.provider],
              .kernel = profile.strings[site.kernel],
              .purpose = site.purpose,
              .is_integer = site.is_integer};
  if (site.layer != profile::no_layer) {
    row.layer = path_of(site.layer);
    row.layer_role = profile.layers[site.layer].role;
  }
  if (site.precision) {
    row.precision = profile.strings[site.precision->name];
    row.error_share = site.precision->error_share;
    if (const auto saved = site.precision->saved_time)
      row.saved_ms = static_cast<double>(*saved) / nanoseconds_per_ms;
  }
  if (site.tuning_time) row.tuning_s = static_cast<double>(*site.tuning_time) / 1e9;
  for (const SpannedLayer& layer : spanned) row.layers.push_back(path_of(layer.layer));
  for (const profile::ModelNodeId source : site.sources) {
    row.sources.push_back(profile.strings[profile.model_nodes[source].name]);
  }
  return row;
}

double working_ms(const Site& site, const Times& times, const Tally& tally) {
  const bool computes_on_host = site.work.flops > 0.0 && times.device_ms.mean() == 0;
  return tally.has_device_work && !computes_on_host ? times.device_ms.mean() : times.self_ms.mean();
}

Figure time_outside_nodes(const Result& result) {
  if (result.executor() == Executor::other || !result.profiled_ms) return std::nullopt;
  // Where there are layers, every node is in one, and nodes that overlap are not counted twice.
  if (!result.layers.empty()) return result.unattributed_ms;
  double outside_ms = *result.profiled_ms;
  for (const NodeRow& node : result.nodes) outside_ms -= node.self_ms.value_or(0);
  return std::max(outside_ms, 0.0);
}

std::vector<NodeRow> make_node_table(const Profile& profile, const Tally& tally) {
  const std::vector<std::vector<SpannedLayer>> spanned = find_spanned_layers(profile);
  std::vector<NodeRow> rows;
  for (size_t index = 0; index < profile.sites.size(); ++index) {
    const Site& site = profile.sites[index];
    const Times& times = tally.sites[index];
    if (!has_node_row(site, times)) continue;
    WorkSum work;
    work.add(profile, site, times.calls.mean(), working_ms(site, times, tally));
    NodeRow& row = rows.emplace_back(describe_node(profile, site, spanned[index]));
    row.calls = times.calls.mean();
    row.self_ms = times.self_ms.mean();
    row.total_ms = times.total_ms.mean();
    row.stddev_ms = times.total_ms.stddev();
    if (tally.has_device_work) row.device_ms = times.device_ms.mean();
    row.executed = work.throughput();
  }
  return rows;
}

}  // namespace layerprof::analyze
