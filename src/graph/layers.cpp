#include "graph/layers.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <ranges>
#include <set>
#include <unordered_map>

#include "graph/module_scopes.h"
#include "graph/op_set.h"

namespace layerprof::graph {
namespace {

constexpr int root = 0;
constexpr int no_layer = -1;

// Nodes that come with quantisation, shapes and precision, and say nothing of what a layer is.
bool is_auxiliary(const Node& node) {
  static const OpSet auxiliary(
      "QuantizeLinear DequantizeLinear DynamicQuantizeLinear Cast Identity Shape");
  return auxiliary.contains(node.op);
}

// The PyTorch class that exports as this one operator, or else the operator.
std::string class_for(const Graph& graph, const Node& node) {
  static const std::map<std::string_view, std::string_view> classes = {
      {"Conv", "Conv{}d"},
      {"ConvTranspose", "ConvTranspose{}d"},
      {"MaxPool", "MaxPool{}d"},
      {"AveragePool", "AvgPool{}d"},
      {"GlobalAveragePool", "AdaptiveAvgPool{}d"},
      {"BatchNormalization", "BatchNorm{}d"},
      {"LayerNormalization", "LayerNorm"},
      {"Gemm", "Linear"},
      {"Relu", "ReLU"},
      {"LeakyRelu", "LeakyReLU"},
      {"PRelu", "PReLU"},
      {"Elu", "ELU"},
      {"Gelu", "GELU"},
      {"HardSigmoid", "Hardsigmoid"},
      {"HardSwish", "Hardswish"},
      {"InstanceNormalization", "InstanceNorm{}d"},
      {"DepthToSpace", "PixelShuffle"}};
  const auto found = classes.find(node.op);
  if (found == classes.end() || node.input(0) == no_tensor) return node.op;
  const std::optional<Shape>& input = graph.tensors[node.input(0)].shape;
  if (!input && found->second.ends_with("{}d")) return node.op;
  const int64_t spatial_axes = input ? std::max<int64_t>(std::ssize(*input) - 2, 1) : 0;
  return fmt::format(fmt::runtime(found->second), spatial_axes);
}

// The type of a layer with no children, for exporters that record none.
std::string infer_type(const Graph& graph, const std::vector<NodeId>& nodes) {
  std::map<std::string_view, const Node*> by_op;
  for (const NodeId id : nodes) {
    if (!is_auxiliary(graph.nodes[id])) by_op.emplace(graph.nodes[id].op, &graph.nodes[id]);
  }
  const auto has_weight = [&](std::string_view op, size_t input) {
    if (!by_op.contains(op) || by_op[op]->input(input) == no_tensor) return false;
    return graph.tensors[by_op[op]->input(input)].is_constant;
  };
  const size_t biases = by_op.count("Add");
  if (has_weight("MatMul", 1) && by_op.size() == 1 + biases) return "Linear";
  if (has_weight("Gather", 0) && by_op.size() == 1) return "Embedding";
  // Classes that export as several operators, which are given here in alphabetical order.
  static const std::map<std::string_view, std::string_view> composites = {
      {"Mul Sigmoid", "SiLU"},
      {"HardSigmoid Mul", "Hardswish"},
      {"Add Div Erf Mul", "GELU"},
      {"Add Div Mul Pow ReduceMean Sqrt Sub", "LayerNorm"}};
  const auto composite =
      composites.find(fmt::format("{}", fmt::join(std::views::keys(by_op), " ")));
  if (composite != composites.end()) return std::string(composite->second);
  return by_op.size() == 1 ? class_for(graph, *by_op.begin()->second) : "";
}

// Tools that quantise a model, or convert it to half precision, put a node in front of an operator
// and name it after the tensor that it reads. So its name has the path of the layer before.
std::vector<bool> find_input_converters(const Graph& graph) {
  const std::vector<std::vector<NodeId>> consumers = find_consumers(graph);
  const auto undoes_it = [&](NodeId id) { return graph.nodes[id].op == "DequantizeLinear"; };
  std::vector<bool> converts;
  converts.reserve(graph.nodes.size());
  for (const Node& node : graph.nodes) {
    const bool is_read = node.input(0) != no_tensor && !node.outputs.empty() &&
                         node.outputs[0] != no_tensor && !consumers[node.outputs[0]].empty();
    // A QuantizeLinear and DequantizeLinear together only say how precise the earlier result is.
    converts.push_back(
        is_read &&
        (node.op == "DynamicQuantizeLinear" ||
         (node.op == "QuantizeLinear" &&
          std::ranges::none_of(consumers[node.outputs[0]], undoes_it) &&
          node.name.starts_with(graph.tensors[node.input(0)].name)) ||
         (node.op == "Cast" && node.name.starts_with(graph.tensors[node.input(0)].name + "_"))));
  }
  return converts;
}

class TreeBuilder {
 public:
  explicit TreeBuilder(const Graph& graph)
      : graph_(graph),
        scopes_(read_module_scopes(graph)),
        converts_input_(find_input_converters(graph)) {
    for (NodeId id = 0; id < graph.node_count(); ++id) {
      if (converts_input_[id]) scopes_.of_node[id].reset();
    }
    tree_.layers.emplace_back();
    by_path_[""] = root;
    tree_.layer_of_node.assign(graph.nodes.size(), no_layer);
  }

  LayerTree build() && {
    if (scopes_.evidence != Evidence::none) {
      place_scoped_nodes();
      place_by_neighbours();
      describe_layers();
    } else {
      for (NodeId id = 0; id < graph_.node_count(); ++id) {
        const NodeId parent = graph_.nodes[id].parent;
        add_node_as_layer(id, "", parent == no_node ? root : tree_.layer_of_node[parent]);
      }
    }
    if (scopes_.types.contains("")) tree_.layers[root].type = scopes_.types[""];
    return std::move(tree_);
  }

 private:
  int add_layer(const std::string& path, int parent) {
    tree_.layers.push_back({.path = path, .parent = parent});
    return by_path_[path] = static_cast<int>(tree_.layers.size()) - 1;
  }

  int layer_at(const std::string& path) {
    if (const auto known = by_path_.find(path); known != by_path_.end()) return known->second;
    int layer = root;
    for (size_t end = 0; end != std::string::npos;) {
      end = path.find('.', end + 1);
      const std::string prefix = path.substr(0, end);
      const auto known = by_path_.find(prefix);
      layer = known != by_path_.end() ? known->second : add_layer(prefix, layer);
    }
    return layer;
  }

  void add_node_as_layer(NodeId id, const std::string& prefix, int parent) {
    const Node& node = graph_.nodes[id];
    std::string path = prefix + node.name;
    while (by_path_.contains(path)) path += fmt::format("_{}", id);
    tree_.layer_of_node[id] = add_layer(path, parent);
    tree_.layers.back().type = node.op;
  }

  void place_scoped_nodes() {
    auto folded = scopes_.folded.begin();
    for (NodeId id = 0; id < graph_.node_count(); ++id) {
      if (scopes_.of_node[id]) tree_.layer_of_node[id] = layer_at(scopes_.of_node[id]->path);
      for (; folded != scopes_.folded.end() && folded->second == id; ++folded) {
        tree_.folded.emplace_back(layer_at(folded->first), id);
      }
    }
  }

  // A parent's number is below its children's, so the higher of two can always step up.
  int common_ancestor(int first, int second) const {
    if (first == no_layer || second == no_layer) return std::max(first, second);
    while (first != second) {
      int& deeper = first > second ? first : second;
      deeper = tree_.layers[deeper].parent;
    }
    return first;
  }

  // A node whose name gives no layer is put in the innermost layer that contains the nodes before
  // and after it. One that only prepares a weight or converts an input goes with the nodes after
  // it.
  void place_by_neighbours() {
    std::vector<int> before = tree_.layer_of_node;
    for (NodeId id = 0; id < graph_.node_count(); ++id) {
      if (scopes_.of_node[id]) continue;
      for (const TensorId input : graph_.nodes[id].inputs) {
        if (input == no_tensor || graph_.tensors[input].is_constant) continue;
        const NodeId producer = graph_.tensors[input].producer;
        before[id] = common_ancestor(before[id], producer == no_node ? root : before[producer]);
      }
    }
    const std::vector<std::vector<NodeId>> consumers = find_consumers(graph_);
    std::vector<int> after = tree_.layer_of_node;
    for (NodeId id = graph_.node_count() - 1; id >= 0; --id) {
      if (scopes_.of_node[id]) continue;
      for (const TensorId output : graph_.nodes[id].outputs) {
        if (output == no_tensor) continue;
        for (const NodeId consumer : consumers[output]) {
          after[id] = common_ancestor(after[id], after[consumer]);
        }
      }
      if (after[id] == no_layer) after[id] = root;
    }

    // If only the weights have names, each node between two of them becomes a layer of its own.
    for (NodeId id = 0; id < graph_.node_count(); ++id) {
      if (scopes_.of_node[id]) continue;
      if (converts_input_[id]) before[id] = no_layer;
      const int layer = common_ancestor(before[id], after[id]);
      tree_.layer_of_node[id] = layer;
      if (scopes_.evidence == Evidence::weights && before[id] != no_layer &&
          before[id] != after[id]) {
        add_node_as_layer(id, layer == root ? "" : tree_.layers[layer].path + ".", layer);
      }
    }
  }

  // If a module is called n times, the count of each of its operators is a multiple of n.
  int own_calls(const std::vector<NodeId>& nodes) const {
    std::set<std::string_view> calls;
    std::map<std::string_view, int> op_counts;
    for (const NodeId id : nodes) {
      const std::optional<ModuleScope>& scope = scopes_.of_node[id];
      if (scope && scope->call) calls.insert(*scope->call);
      if (scope && !is_auxiliary(graph_.nodes[id])) ++op_counts[graph_.nodes[id].op];
    }
    if (!calls.empty()) return static_cast<int>(calls.size());
    int divisor = 0;
    for (const auto& [op, count] : op_counts) divisor = std::gcd(divisor, count);
    return divisor;
  }

  void describe_layers() {
    std::vector<std::vector<NodeId>> nodes_of(tree_.layers.size());
    for (NodeId id = 0; id < graph_.node_count(); ++id) {
      nodes_of[tree_.layer_of_node[id]].push_back(id);
    }
    std::vector<int> child_calls(tree_.layers.size(), 0);
    for (size_t index = tree_.layers.size() - 1; index > root; --index) {
      Layer& layer = tree_.layers[index];
      const bool is_leaf = child_calls[index] == 0;
      layer.calls = std::max(std::gcd(child_calls[index], own_calls(nodes_of[index])), 1);
      child_calls[layer.parent] = std::gcd(child_calls[layer.parent], layer.calls);
      if (const auto recorded = scopes_.types.find(layer.path); recorded != scopes_.types.end()) {
        layer.type = recorded->second;
      } else if (is_leaf && layer.type.empty()) {
        layer.type = infer_type(graph_, nodes_of[index]);
      }
    }
  }

  const Graph& graph_;
  ModuleScopes scopes_;
  std::vector<bool> converts_input_;  // By node.
  LayerTree tree_;
  std::unordered_map<std::string, int> by_path_;
};

}  // namespace

LayerTree find_layers(const Graph& graph) { return TreeBuilder(graph).build(); }

}  // namespace layerprof::graph
