#include "graph/module_scopes.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>
#include <span>

#include "graph/op_set.h"
#include "platform/text.h"

namespace layerprof::graph {
namespace {

using Atoms = std::vector<std::string_view>;  // A path, split at its dots.

std::string join(std::span<const std::string_view> atoms) {
  return fmt::format("{}", fmt::join(atoms, "."));
}

std::string_view parent_of(std::string_view path) {
  const size_t dot = path.rfind('.');
  return dot == std::string_view::npos ? "" : path.substr(0, dot);
}

std::string_view last_atom(std::string_view path) { return path.substr(path.rfind('.') + 1); }

// The constant that a tensor comes from, through any nodes that quantise, convert or transpose it.
const Tensor* constant_behind(const Graph& graph, TensorId id) {
  static const OpSet adapters("DequantizeLinear QuantizeLinear Cast Transpose");
  while (id != no_tensor && !graph.tensors[id].is_constant) {
    const NodeId producer = graph.tensors[id].producer;
    if (producer == no_node || !adapters.contains(graph.nodes[producer].op)) return nullptr;
    const TensorId input = graph.nodes[producer].input(0);
    if (input >= id) return nullptr;  // Only in a graph with a cycle.
    id = input;
  }
  return id == no_tensor ? nullptr : &graph.tensors[id];
}

// The module that a parameter of the node is named after: "layer1.0.conv1" of its ".weight".
std::optional<std::string_view> parameter_owner(const Graph& graph, const Node& node,
                                                std::string_view parameter) {
  for (const TensorId input : node.inputs) {
    const Tensor* const constant = constant_behind(graph, input);
    if (constant == nullptr || contains(constant->name, "/")) continue;
    const std::string_view owner = parent_of(constant->name);
    if (!owner.empty() && last_atom(constant->name).starts_with(parameter)) return owner;
  }
  return std::nullopt;
}

std::optional<std::string_view> parameter_owner(const Graph& graph, const Node& node) {
  const auto owner = parameter_owner(graph, node, "weight");
  return owner ? owner : parameter_owner(graph, node, "bias");
}

// The strings of a Python list literal.
Atoms list_items(const Node& node, std::string_view key) {
  const auto found = node.metadata.find(key);
  if (found == node.metadata.end()) return {};
  const Atoms pieces = split(found->second, '\'');
  Atoms items;
  for (size_t index = 1; index + 1 < pieces.size(); index += 2) items.push_back(pieces[index]);
  return items;
}

void read_dynamo_metadata(const Graph& graph, NodeId id, ModuleScopes& scopes) {
  const Node& node = graph.nodes[id];
  // Both lists end with the operator's own entry.
  const Atoms paths = list_items(node, "pkg.torch.onnx.name_scopes");
  const Atoms classes = list_items(node, "pkg.torch.onnx.class_hierarchy");
  if (paths.empty()) return;
  for (size_t level = 0; level + 1 < std::min(paths.size(), classes.size()); ++level) {
    scopes.types.emplace(paths[level], last_atom(classes[level]));
  }
  const std::string_view path = paths.size() > 1 ? paths[paths.size() - 2] : "";
  scopes.of_node[id] = ModuleScope{.path = std::string(path)};

  // A convolution that absorbed its batch norm carries the batch norm's metadata.
  static const OpSet absorbers("Conv ConvTranspose Gemm");
  if (classes.empty() || !contains(classes.back(), "batch_norm") || !absorbers.contains(node.op)) {
    return;
  }
  if (const auto owner = parameter_owner(graph, node, "weight"); owner && *owner != path) {
    scopes.of_node[id]->path = *owner;
    scopes.folded.emplace_back(path, id);
  }
}

// The TorchScript exporter calls the second call of "relu" "relu_1", which may also be a module of
// its own. It is a call if "relu" came first, ran the same operators, and has no other weights.
void merge_repeated_calls(const Graph& graph, ModuleScopes& scopes) {
  struct Use {
    std::set<std::string_view> ops;
    std::set<const Tensor*> weights;
  };
  static const OpSet added_later("QuantizeLinear DequantizeLinear DynamicQuantizeLinear");
  static const OpSet weighted("Conv ConvTranspose Gemm MatMul");
  std::map<std::string, Use, std::less<>> uses;
  std::set<std::string, std::less<>> proven_modules;
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    const std::optional<ModuleScope>& scope = scopes.of_node[id];
    if (!scope || !scope->call) continue;
    const Node& node = graph.nodes[id];
    Use& use = uses[scope->path];
    if (!added_later.contains(node.op)) use.ops.insert(node.op);
    if (weighted.contains(node.op)) use.weights.insert(constant_behind(graph, node.input(1)));
    if (const auto owner = parameter_owner(graph, node);
        owner && last_atom(*owner) == last_atom(scope->path)) {
      proven_modules.insert(scope->path);
    }
    for (auto path = parent_of(scope->path); !path.empty(); path = parent_of(path)) {
      if (!proven_modules.emplace(path).second) break;  // The suffix is never on a parent's name.
    }
  }

  for (std::optional<ModuleScope>& scope : scopes.of_node) {
    if (!scope || !scope->call || proven_modules.contains(scope->path)) continue;
    const size_t underscore = scope->path.rfind('_');
    if (underscore == std::string::npos || !is_digits(scope->path.substr(underscore + 1))) continue;
    const auto first = uses.find(scope->path.substr(0, underscore));
    if (first == uses.end()) continue;
    const Use& repeat = uses[scope->path];
    const bool has_common_op =
        std::ranges::find_first_of(repeat.ops, first->second.ops) != repeat.ops.end();
    const bool is_alike = has_common_op || repeat.ops.empty() || first->second.ops.empty();
    if (!is_alike || repeat.weights != first->second.weights) continue;
    scope->call = scope->path.substr(underscore + 1);
    scope->path.resize(underscore);
  }
}

// A node's name lists only the modules that were called. If forward() reaches past one, as in
// self.heads["box"](x), the names of the weights have the steps that are missing.
void restore_uncalled_parents(const Graph& graph, ModuleScopes& scopes) {
  std::map<std::string, std::string, std::less<>> full_paths;
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    const std::optional<ModuleScope>& scope = scopes.of_node[id];
    const auto owner = parameter_owner(graph, graph.nodes[id]);
    if (!scope || !scope->call || !owner || last_atom(*owner) != last_atom(scope->path)) continue;
    const Atoms called = split(scope->path, '.');
    const Atoms full = split(*owner, '.');
    std::vector<size_t> lengths;  // How much of `full` each prefix of `called` stands for.
    for (size_t place = 0; place < full.size() && lengths.size() < called.size(); ++place) {
      if (full[place] == called[lengths.size()]) lengths.push_back(place + 1);
    }
    if (lengths.size() < called.size()) continue;
    lengths.back() = full.size();
    for (size_t level = 0; level < called.size(); ++level) {
      full_paths.emplace(join(std::span(called).first(level + 1)),
                         join(std::span(full).first(lengths[level])));
    }
  }

  for (std::optional<ModuleScope>& scope : scopes.of_node) {
    if (!scope || !scope->call) continue;
    for (std::string_view prefix = scope->path; !prefix.empty(); prefix = parent_of(prefix)) {
      const auto full = full_paths.find(prefix);
      if (full == full_paths.end()) continue;
      scope->path = full->second + scope->path.substr(prefix.size());
      break;
    }
  }
}

// Whether most weights have the names of modules. One "fc.weight" among fifty is not enough.
bool are_weights_named(const Graph& graph) {
  static const OpSet weighted("Conv ConvTranspose Gemm");
  int balance = 0;
  for (const Node& node : graph.nodes) {
    if (parameter_owner(graph, node)) {
      ++balance;
    } else if (weighted.contains(node.op)) {
      --balance;
    }
  }
  return balance > 0;
}

}  // namespace

// A numbered child repeats the name of its container. tf2onnx's names have no leading slash, and
// start with the names of wrappers.
std::optional<std::string> module_path_in(std::string_view name) {
  if (!contains(name, "/")) return std::nullopt;
  Atoms segments = split(name, '/');
  segments.pop_back();
  Atoms kept;
  for (const std::string_view segment : segments) {
    if (segment.empty() || segment.ends_with("PartitionedCall")) continue;
    const bool extends_previous = !kept.empty() && segment.starts_with(kept.back()) &&
                                  segment.substr(kept.back().size()).starts_with('.');
    if (extends_previous) kept.pop_back();
    kept.push_back(segment);
  }
  return join(kept);
}

ModuleScopes read_module_scopes(const Graph& graph) {
  ModuleScopes scopes{.of_node = std::vector<std::optional<ModuleScope>>(graph.nodes.size())};
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    read_dynamo_metadata(graph, id, scopes);
    if (scopes.of_node[id]) continue;
    if (auto path = module_path_in(graph.nodes[id].name)) {
      scopes.of_node[id] = ModuleScope{.path = std::move(*path), .call = ""};
    }
  }
  merge_repeated_calls(graph, scopes);
  restore_uncalled_parents(graph, scopes);

  const bool names_modules = std::ranges::any_of(
      scopes.of_node, [](const auto& scope) { return scope && !scope->path.empty(); });
  if (!names_modules && !are_weights_named(graph)) return scopes;
  scopes.evidence = names_modules ? Evidence::nodes : Evidence::weights;
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    if (scopes.of_node[id]) continue;
    if (const auto owner = parameter_owner(graph, graph.nodes[id])) {
      scopes.of_node[id] = ModuleScope{.path = std::string(*owner)};
    }
  }
  return scopes;
}

}  // namespace layerprof::graph
