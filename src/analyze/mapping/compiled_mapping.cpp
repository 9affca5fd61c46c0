#include "analyze/mapping/compiled_mapping.h"

#include <algorithm>

#include "analyze/mapping/node_mapping.h"
#include "analyze/mapping/node_rewrites.h"

namespace layerprof::analyze {
namespace {

using graph::no_node;
using graph::no_tensor;
using graph::NodeId;
using profile::Site;
using profile::SiteId;
using Sources = std::vector<NodeId>;

class CompiledMapper {
 public:
  CompiledMapper(const profile::Profile& profile, const graph::Graph& model,
                 const Compiled& compiled)
      : profile_(profile),
        model_(model),
        offered_(compiled.offered),
        steps_(compiled.step_results),
        model_names_(model),
        offered_names_(offered_),
        offered_sources_(map_nodes(model, offered_)),
        offered_readers_(graph::find_consumers(offered_)),
        is_taken_(offered_.nodes.size(), false),
        sources_(profile.sites.size()) {}

  std::vector<Sources> map() && {
    for (const auto& [site, results] : steps_) {
      for (const std::string& result : results) take_producer(site, result);
    }
    std::vector<std::pair<SiteId, NodeId>> cores;
    for (const bool by_name : {true, false}) {
      for (SiteId site = 0; site < std::ssize(profile_.sites); ++site) {
        if (steps_.contains(site) || !sources_[site].empty()) continue;
        const NodeId core = by_name ? find_by_name(site) : find_by_shape(site);
        if (core == no_node) continue;
        take(site, core);
        cores.emplace_back(site, core);
      }
    }
    for (const auto& [site, core] : cores) take_fused_followers(site, core);
    for (Sources& sources : sources_) {
      std::ranges::sort(sources);
      sources.erase(std::ranges::unique(sources).begin(), sources.end());
    }
    return std::move(sources_);
  }

 private:
  void take(SiteId site, NodeId offered) {
    is_taken_[offered] = true;
    const Sources& sources = offered_sources_[offered];
    sources_[site].insert(sources_[site].end(), sources.begin(), sources.end());
  }

  // The runtime expands some operators, such as HardSwish, into several nodes before it offers
  // them.
  void take_producer(SiteId site, const std::string& tensor_name) {
    const graph::TensorId tensor = offered_names_.tensor_named(tensor_name, "");
    const NodeId producer = tensor == no_tensor ? no_node : offered_.tensors[tensor].producer;
    if (producer == no_node) {
      const graph::TensorId own = model_names_.tensor_named(tensor_name, "");
      if (own != no_tensor && model_.tensors[own].producer != no_node) {
        sources_[site].push_back(model_.tensors[own].producer);
      }
      return;
    }
    take(site, producer);
    for (const graph::TensorId input : offered_.nodes[producer].inputs) {
      const NodeId earlier = input == no_tensor ? no_node : offered_.tensors[input].producer;
      if (earlier != no_node && offered_sources_[earlier] == offered_sources_[producer]) {
        is_taken_[earlier] = true;
      }
    }
  }

  NodeId find_by_name(SiteId id) const {
    const Site& site = profile_.sites[id];
    return offered_names_.suggested_source(profile_.strings[site.name], profile_.strings[site.op]);
  }

  // Sites and nodes are both in the order of execution, so the first that fits is taken.
  NodeId find_by_shape(SiteId id) const {
    const Site& site = profile_.sites[id];
    const std::string& op = profile_.strings[site.op];
    if (is_conversion(op) || site.outputs.empty()) return no_node;
    for (NodeId offered = 0; offered < offered_.node_count(); ++offered) {
      if (is_taken_[offered] || !can_become(offered_.nodes[offered].op, op)) continue;
      const bool fits = std::ranges::any_of(offered_sources_[offered], [&](NodeId source) {
        const std::vector<graph::TensorId>& outputs = model_.nodes[source].outputs;
        return !outputs.empty() && outputs[0] != no_tensor &&
               model_.tensors[outputs[0]].shape == site.outputs[0].shape;
      });
      if (fits) return offered;
    }
    return no_node;
  }

  // A residual addition or an activation that no site runs was fused into the node before it.
  void take_fused_followers(SiteId site, NodeId last) {
    while (!offered_.nodes[last].outputs.empty() && offered_.nodes[last].outputs[0] != no_tensor) {
      const std::vector<NodeId>& readers = offered_readers_[offered_.nodes[last].outputs[0]];
      if (readers.size() != 1 || is_taken_[readers[0]]) return;
      last = readers[0];
      if (!is_activation(offered_.nodes[last].op) && offered_.nodes[last].op != "Add") return;
      take(site, last);
    }
  }

  const profile::Profile& profile_;
  const graph::Graph& model_;
  const graph::Graph& offered_;
  const StepResults& steps_;
  NameIndex model_names_;
  NameIndex offered_names_;
  std::vector<Sources> offered_sources_;
  std::vector<std::vector<NodeId>> offered_readers_;
  std::vector<bool> is_taken_;  // By offered node.
  std::vector<Sources> sources_;
};

}  // namespace

std::vector<Sources> map_compiled(const profile::Profile& profile, const graph::Graph& model,
                                  const Compiled& compiled) {
  return CompiledMapper(profile, model, compiled).map();
}

}  // namespace layerprof::analyze
