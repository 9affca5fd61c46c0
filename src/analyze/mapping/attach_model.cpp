#include "analyze/mapping/attach_model.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <map>
#include <tuple>

#include "analyze/mapping/node_mapping.h"
#include "analyze/mapping/node_rewrites.h"
#include "analyze/memory/graph_tensors.h"
#include "graph/categories.h"
#include "graph/cost.h"
#include "graph/layers.h"
#include "graph/transformer_parts.h"
#include "platform/text.h"

namespace layerprof::analyze {
namespace {

using graph::NodeId;
using profile::ArenaCounts;
using profile::EngineMemory;
using profile::LayerRole;
using profile::Profile;
using profile::Site;
using Sources = std::vector<NodeId>;

// The runtime's profile calls a nameless node "<op>_<index>", with an index that its saved graph
// does not have. That graph is in the order of execution, so such nodes are matched in order.
// Each site gets one node of that graph, or none.
std::vector<Sources> find_executed_nodes(const Profile& profile, const graph::Graph& executed) {
  std::map<std::pair<std::string, std::string>, std::deque<NodeId>> waiting;
  for (NodeId id = 0; id < executed.node_count(); ++id) {
    waiting[{to_valid_utf8(executed.nodes[id].name), executed.nodes[id].op}].push_back(id);
  }
  std::vector<Sources> sources(profile.sites.size());
  for (size_t index = 0; index < profile.sites.size(); ++index) {
    const std::string& op = profile.strings[profile.sites[index].op];
    auto namesakes = waiting.find({profile.strings[profile.sites[index].name], op});
    if (namesakes == waiting.end() || namesakes->second.empty()) namesakes = waiting.find({"", op});
    if (namesakes == waiting.end() || namesakes->second.empty()) continue;
    sources[index].push_back(namesakes->second.front());
    namesakes->second.pop_front();
  }
  return sources;
}

std::vector<Sources> sources_by_name(const Profile& profile, const graph::Graph& model) {
  const NameIndex names(model);
  std::vector<Sources> sources;
  for (const Site& site : profile.sites) {
    const NodeId source =
        names.suggested_source(profile.strings[site.name], profile.strings[site.op]);
    sources.push_back(source == graph::no_node ? Sources() : Sources{source});
  }
  return sources;
}

profile::Work to_work(const graph::Cost& cost) {
  return {cost.flops, cost.bytes, cost.streamed_bytes};
}

// A fused node's time goes to the source that does the most work. Quantising and dequantising may
// move more bytes than the operator between them, but are never its main work.
NodeId costliest(const Profile& profile, const graph::Graph& model, const Sources& sources) {
  return std::ranges::max(sources, {}, [&](NodeId id) {
    const profile::Work& work = profile.model_nodes[id].work;
    const std::string& op = model.nodes[id].op;
    const bool is_quantization = op == "QuantizeLinear" || op == "DequantizeLinear";
    return std::tuple(work.flops.value_or(is_absorbable(op) ? 0 : INFINITY), !is_quantization,
                      work.bytes.value_or(0), -id);
  });
}

// A node that the runtime inserted only moves data. Its event gives the sizes.
profile::Work observed_traffic(const Profile& profile, const Site& site) {
  if (graph::category_of_onnx_operator(profile.strings[site.op]) == graph::Category::view) {
    return {.flops = 0, .bytes = 0};
  }
  if (site.inputs.empty() || site.outputs.empty()) return {.flops = 0};
  std::optional<double> bytes = 0;
  for (const profile::TensorInfo& info : {site.inputs.front(), site.outputs.front()}) {
    const graph::Tensor tensor{.type = graph::type_from_name(profile.strings[info.type]),
                               .shape = info.shape};
    bytes =
        bytes && tensor.size_bytes() ? std::optional(*bytes + *tensor.size_bytes()) : std::nullopt;
  }
  return {.flops = 0, .bytes = bytes};
}

// MatMulNBits turns its weights into floats, unless it may round its other input to 8 bits. The
// runtime allows that for the ones that it makes itself, from a DequantizeLinear and a MatMul.
bool computes_on_integers(const Profile& profile, const Site& site, const graph::Node* chief) {
  constexpr int64_t level_of_int8 = 4;
  if (site.precision) return site.precision->multiplied_bits == 8;
  const std::string& op = profile.strings[site.op];
  if (op == "MatMulNBits") {
    return chief == nullptr || chief->op != op ||
           chief->attribute<int64_t>("accuracy_level", 0) == level_of_int8;
  }
  if (op.starts_with("DynamicQuantize")) return true;
  return !site.inputs.empty() && profile.strings[site.inputs.front().type].ends_with("int8");
}

profile::Purpose purpose_of(const graph::TransformerParts& parts, NodeId chief,
                            graph::Category executed) {
  using profile::Purpose;
  if (executed == graph::Category::attention) return Purpose::other;
  if (parts.copies_cache[chief]) return Purpose::cache_copy;
  if (parts.makes_logits[chief]) return Purpose::logits;
  if (parts.is_in_attention[chief]) return Purpose::unfused_attention;
  return parts.unpacks_weights[chief] ? Purpose::weight_unpacking : Purpose::other;
}

void copy_model(Profile& profile, const graph::Graph& model) {
  const graph::LayerTree tree = graph::find_layers(model);
  for (const graph::Layer& layer : tree.layers) {
    profile.layers[profile.add_layer(layer.path, layer.type, layer.parent)].calls = layer.calls;
  }
  for (NodeId id = 0; id < model.node_count(); ++id) {
    profile.model_nodes.push_back({.name = profile.strings.intern(model.nodes[id].name),
                                   .op = profile.strings.intern(model.nodes[id].op),
                                   .layer = tree.layer_of_node[id],
                                   .work = to_work(graph::fused_cost(model, {&id, 1}))});
  }
  for (const auto& [layer, node] : tree.folded) {
    profile.model_nodes[node].folded_layers.push_back(layer);
  }
}

// The layer of a site that has no sources. `compiled` is null unless a provider compiled nodes.
LayerRole role_without_sources(const Profile& profile, profile::SiteId site,
                               const Compiled* compiled) {
  // The sources of the engine's steps are known exactly, so one that has none was inserted. Copies
  // to and from a GPU can take longer than the network, so they get layers of their own.
  if (compiled != nullptr && compiled->step_results.contains(site)) {
    const auto transfer = compiled->transfer_steps.find(site);
    return transfer == compiled->transfer_steps.end() ? LayerRole::inserted : transfer->second;
  }
  return is_conversion(profile.strings[profile.sites[site].op]) ? LayerRole::inserted
                                                                : LayerRole::unmapped;
}

void attach_sources(Profile& profile, const graph::Graph& model,
                    const std::vector<Sources>& sources, const Compiled* compiled) {
  copy_model(profile, model);
  std::map<std::string_view, profile::LayerId> extra_layers;
  const auto extra_layer = [&](std::string_view path) {
    if (!extra_layers.contains(path)) {
      extra_layers[path] = profile.add_layer(path, "", profile::root_layer);
    }
    return extra_layers[path];
  };
  const graph::TransformerParts parts = graph::find_transformer_parts(model);
  std::vector<Site*> counted_at(model.nodes.size());
  for (size_t index = 0; index < profile.sites.size(); ++index) {
    Site& site = profile.sites[index];
    if (profile::is_device_work(site.kind)) continue;  // It is in the layer of its node.
    site.sources = sources[index];
    if (!site.sources.empty()) {
      const NodeId chief = costliest(profile, model, site.sources);
      site.layer = profile.model_nodes[chief].layer;
      site.work = to_work(graph::fused_cost(model, site.sources, parts.is_streamed));
      site.is_integer = computes_on_integers(profile, site, &model.nodes[chief]);
      const graph::Category category = graph::category_of_onnx_operator(profile.strings[site.op]);
      site.purpose = purpose_of(parts, chief, category);
      // Its kernel may skip the keys that a causal mask hides.
      if (category == graph::Category::attention) site.skips_arithmetic = true;
      // An operator that runs in several steps has its arithmetic counted with the first. An
      // attention has all its work counted with the last, since those before only prepare for it.
      Site*& counted = counted_at[chief];
      const bool replaces = counted != nullptr && category == graph::Category::attention;
      if (replaces) counted->work = {.flops = 0, .bytes = 0};
      if (counted != nullptr && !replaces) site.work.flops = 0;
      if (counted == nullptr || replaces) counted = &site;
      continue;
    }
    site.is_integer = computes_on_integers(profile, site, nullptr);
    const LayerRole role =
        role_without_sources(profile, static_cast<profile::SiteId>(index), compiled);
    site.layer = extra_layer(path_of(role));
    if (role == LayerRole::unmapped) {
      ++profile.context.lost[profile::unmapped_nodes_counter];
    } else {
      site.work = observed_traffic(profile, site);
    }
  }
}

// The runtime sees each group of the engine's as one node, which has the sources of all its steps.
std::vector<Sources> nodes_of_runtime(const Profile& profile, const EngineMemory& engine) {
  std::vector<Sources> nodes;
  nodes.reserve(profile.sites.size());
  for (const Site& site : profile.sites) nodes.push_back(site.sources);
  for (const auto& [step, memory] : engine) {
    nodes[memory.group].insert(nodes[memory.group].end(), nodes[step].begin(), nodes[step].end());
    nodes[step].clear();
  }
  return nodes;
}

}  // namespace

void attach_model(Profile& profile, const graph::Graph& model,
                  const std::optional<graph::Graph>& executed, std::optional<ArenaCounts> arena) {
  if (!executed) {
    attach_sources(profile, model, sources_by_name(profile, model), nullptr);
    add_graph_tensors({model, nodes_of_runtime(profile, {}), model, {}, arena}, profile);
    return;
  }
  const std::vector<Sources> mapping = map_nodes(model, *executed);
  const std::vector<Sources> nodes = find_executed_nodes(profile, *executed);
  std::vector<Sources> sources;
  sources.reserve(nodes.size());
  for (const Sources& own : nodes) sources.push_back(own.empty() ? own : mapping[own.front()]);
  attach_sources(profile, model, sources, nullptr);
  add_graph_tensors({*executed, nodes, model, {}, arena}, profile);
}

void attach_model(Profile& profile, const graph::Graph& model, const Compiled& compiled,
                  const EngineMemory& engine, std::optional<ArenaCounts> arena) {
  attach_sources(profile, model, map_compiled(profile, model, compiled), &compiled);
  // What another provider, or the engine on a GPU, holds inside its own nodes is unknown.
  if (engine.empty()) return;
  add_graph_tensors({model, nodes_of_runtime(profile, engine), model, engine, arena}, profile);
}

}  // namespace layerprof::analyze
