#include "analyze/tables/fusions.h"

#include <algorithm>
#include <set>

#include "platform/text.h"

namespace layerprof::analyze {
namespace {

using profile::LayerId;
using profile::no_layer;
using profile::Profile;
using profile::Site;

// For each node, whether fusing it means that its layer was fused. Quantisation nodes do not count,
// since they are named after their neighbours, and nor does a Transpose, which the runtime often
// cancels. They do count if the layer has no other node, as when a QuantizeLinear has replaced a
// ReLU.
std::vector<bool> find_nodes_that_represent_their_layer(const Profile& profile) {
  std::vector<bool> represents;
  std::vector<bool> has_real_node(profile.layers.size(), false);
  for (const profile::ModelNode& node : profile.model_nodes) {
    const std::string& op = profile.strings[node.op];
    represents.push_back(op != "QuantizeLinear" && op != "DequantizeLinear" &&
                         op != "DynamicQuantizeLinear" && op != "Transpose");
    for (LayerId layer = node.layer;
         represents.back() && layer != no_layer && !has_real_node[layer];
         layer = profile.layers[layer].parent) {
      has_real_node[layer] = true;
    }
  }
  for (size_t index = 0; index < represents.size(); ++index) {
    const profile::ModelNode& node = profile.model_nodes[index];
    const std::string& op = profile.strings[node.op];
    if (op == "QuantizeLinear" || op == "Transpose") represents[index] = !has_real_node[node.layer];
  }
  return represents;
}

// `path` as seen from the layer at `viewpoint`: without the modules that both are in.
std::string relative_path(const std::string& path, const std::string& viewpoint) {
  const std::string inside = viewpoint + ".";
  const auto common = std::ranges::mismatch(path, inside).in1 - path.begin();
  return path.substr(path.substr(0, common).rfind('.') + 1);
}

bool is_ancestor(const Profile& profile, LayerId ancestor, LayerId layer) {
  while (layer > ancestor) layer = profile.layers[layer].parent;
  return layer == ancestor;
}

// A block's own work, such as its residual add, is named by its operator. A numbered child of a
// Sequential is named by its type.
std::string short_name(const Profile& profile, const SpannedLayer& fused, LayerId owner) {
  const profile::Layer& layer = profile.layers[fused.layer];
  const std::string& op = profile.strings[fused.op];
  if (is_ancestor(profile, fused.layer, owner)) return op;
  std::string name =
      relative_path(profile.strings[layer.path], profile.strings[profile.layers[owner].path]);
  if (!is_digits(name) || layer.type == profile::StringId::empty) return name;
  return profile.strings[layer.type];
}

}  // namespace

std::vector<std::vector<SpannedLayer>> find_spanned_layers(const Profile& profile) {
  const std::vector<bool> represents = find_nodes_that_represent_their_layer(profile);
  std::vector<std::vector<SpannedLayer>> spanned;
  for (const Site& site : profile.sites) {
    std::vector<SpannedLayer>& layers = spanned.emplace_back();
    std::set<LayerId> seen = {no_layer};
    const auto add = [&](LayerId layer, profile::StringId op) {
      if (seen.insert(layer).second) layers.push_back({layer, op});
    };
    for (const profile::ModelNodeId source : site.sources) {
      const profile::ModelNode& node = profile.model_nodes[source];
      if (represents[source]) add(node.layer, node.op);
      for (const LayerId folded : node.folded_layers) add(folded, node.op);
    }
    add(site.layer, site.op);
  }
  return spanned;
}

void note_fusions(const Profile& profile, std::vector<LayerRow>& rows) {
  const std::vector<std::vector<SpannedLayer>> spanned = find_spanned_layers(profile);
  std::set<std::pair<LayerId, LayerId>> noted;
  for (size_t index = 0; index < profile.sites.size(); ++index) {
    const LayerId owner = profile.sites[index].layer;
    for (const SpannedLayer& fused : spanned[index]) {
      if (owner == no_layer || fused.layer == owner) continue;
      if (!noted.emplace(fused.layer, owner).second) continue;
      rows[fused.layer].fused_into.push_back(rows[owner].path);
      rows[owner].absorbed.push_back(short_name(profile, fused, owner));
    }
  }
}

}  // namespace layerprof::analyze
