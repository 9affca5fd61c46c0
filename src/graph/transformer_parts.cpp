#include "graph/transformer_parts.h"

#include <algorithm>
#include <map>

#include "graph/categories.h"
#include "graph/decoder.h"
#include "graph/op_set.h"

namespace layerprof::graph {
namespace {

bool is_product(const Node& node) {
  return category_of_onnx_operator(node.op) == Category::matrix_product;
}

// It arranges, scales, masks or converts what passes between attention's products.
bool is_glue(const Node& node) {
  static const OpSet glue(
      "Add Mul Div Where Cast Reshape Transpose Identity Dropout Tanh Max Slice Unsqueeze Expand");
  return glue.contains(node.op);
}

class PartFinder {
 public:
  explicit PartFinder(const Graph& graph) : graph_(graph), consumers_(find_consumers(graph)) {
    for (std::vector<bool>* const flags : {&parts_.copies_cache, &parts_.makes_logits,
                                           &parts_.is_in_attention, &parts_.unpacks_weights}) {
      flags->resize(graph.nodes.size(), false);
    }
  }

  TransformerParts find() && {
    find_weights();
    for (NodeId id = 0; id < graph_.node_count(); ++id) {
      if (graph_.nodes[id].op == "Softmax") find_attention_around(id);
    }
    const Decoder decoder = describe_decoder(graph_);
    find_cache_copies(decoder);
    if (decoder.prompt() != nullptr && find_logits(graph_) != no_tensor) find_logit_products();
    return std::move(parts_);
  }

 private:
  bool is_weight(TensorId id) const { return id != no_tensor && parts_.is_streamed[id]; }

  void find_weights() {
    for (const Tensor& tensor : graph_.tensors) parts_.is_streamed.push_back(tensor.is_constant);
    for (NodeId id = 0; id < graph_.node_count(); ++id) {
      const Node& node = graph_.nodes[id];
      const auto is_known = [this](TensorId input) {
        return input == no_tensor || is_weight(input);
      };
      if (node.inputs.empty() || node.has_body || !std::ranges::all_of(node.inputs, is_known)) {
        continue;
      }
      for (const TensorId output : node.outputs) {
        if (output != no_tensor) parts_.is_streamed[output] = true;
      }
      parts_.unpacks_weights[id] = node.op == "DequantizeLinear";
    }
  }

  bool multiplies_activations(const Node& node) const {
    return is_product(node) && node.inputs.size() > 1 && !is_weight(node.inputs[0]) &&
           !is_weight(node.inputs[1]);
  }

  // The nodes from a product of two activations to `id`, through glue alone. Empty if there is
  // none.
  std::vector<NodeId> path_from_product(NodeId id, int steps_left) const {
    if (id == no_node || steps_left == 0) return {};
    const Node& node = graph_.nodes[id];
    if (multiplies_activations(node)) return {id};
    if (!is_glue(node)) return {};
    for (const TensorId input : node.inputs) {
      if (input == no_tensor) continue;
      std::vector<NodeId> path = path_from_product(graph_.tensors[input].producer, steps_left - 1);
      if (path.empty()) continue;
      path.push_back(id);
      return path;
    }
    return {};
  }

  // The one node that reads the values of a node's result, or no_node.
  NodeId only_reader(NodeId id) const {
    const Node& node = graph_.nodes[id];
    if (node.outputs.empty() || node.outputs[0] == no_tensor) return no_node;
    NodeId reader = no_node;
    for (const NodeId consumer : consumers_[node.outputs[0]]) {
      const std::string& op = graph_.nodes[consumer].op;
      if (op == "Shape" || op == "IsNaN") continue;
      if (reader != no_node) return no_node;
      reader = consumer;
    }
    return reader;
  }

  // Queries, keys and values are split into heads and scaled before the products.
  void add_preparation(TensorId operand, std::vector<NodeId>& members) const {
    static const OpSet preparation("Transpose Reshape Mul Div Cast");
    for (int step = 0; step < longest_chain && operand != no_tensor; ++step) {
      const NodeId id = graph_.tensors[operand].producer;
      if (id == no_node || !preparation.contains(graph_.nodes[id].op)) return;
      members.push_back(id);
      operand = graph_.nodes[id].input(0);
    }
  }

  void find_attention_around(NodeId softmax) {
    const TensorId scores = graph_.nodes[softmax].input(0);
    if (scores == no_tensor) return;
    std::vector<NodeId> members = path_from_product(graph_.tensors[scores].producer, longest_chain);
    if (members.empty()) return;
    members.push_back(softmax);
    for (int step = 0; !multiplies_activations(graph_.nodes[members.back()]); ++step) {
      const NodeId next = only_reader(members.back());
      if (next == no_node || step == longest_chain) return;
      if (!is_glue(graph_.nodes[next]) && !is_product(graph_.nodes[next])) return;
      members.push_back(next);
    }
    const Node& first = graph_.nodes[members.front()];
    const Node& second = graph_.nodes[members.back()];
    const NodeId after = only_reader(members.back());
    if (after != no_node && graph_.nodes[after].op == "Transpose") members.push_back(after);
    for (const TensorId operand : {first.input(0), first.input(1), second.input(1)}) {
      add_preparation(operand, members);
    }
    for (const NodeId member : members) parts_.is_in_attention[member] = true;
  }

  // Joining the new keys to the cache copies it, and so does whatever then repeats or reorders it.
  void find_cache_copies(const Decoder& decoder) {
    static const OpSet copies("Concat Expand Tile Transpose Gather Split");
    static const OpSet views("Unsqueeze Squeeze Reshape Identity");
    std::vector<bool> holds_cache(graph_.tensors.size(), false);
    for (const DecoderInput& input : decoder.inputs) {
      // Once its sizes are fixed, a cache has no axis that grows. But it still has its source.
      if (input.source.empty()) continue;
      parts_.is_streamed[input.tensor] = true;
      holds_cache[input.tensor] = input.role != InputRole::cross_cache;
    }
    const auto is_cache = [&](TensorId id) { return id != no_tensor && holds_cache[id]; };
    for (NodeId id = 0; id < graph_.node_count(); ++id) {
      const Node& node = graph_.nodes[id];
      if (!std::ranges::any_of(node.inputs, is_cache)) continue;
      parts_.copies_cache[id] = copies.contains(node.op);
      if (!parts_.copies_cache[id] && !views.contains(node.op)) continue;
      for (const TensorId output : node.outputs) {
        if (output != no_tensor) holds_cache[output] = true;
      }
    }
  }

  // A merged decoder has one in each branch.
  void find_logit_products() {
    std::map<std::string_view, NodeId> last_by_body;
    for (NodeId id = 0; id < graph_.node_count(); ++id) {
      const Node& node = graph_.nodes[id];
      if (!is_product(node) || node.outputs.empty() || node.outputs[0] == no_tensor) continue;
      last_by_body[graph_.tensors[node.outputs[0]].body] = id;
    }
    for (const auto& [body, id] : last_by_body) {
      parts_.makes_logits[id] = is_weight(graph_.nodes[id].input(1));
    }
  }

  static constexpr int longest_chain = 8;

  const Graph& graph_;
  std::vector<std::vector<NodeId>> consumers_;
  TransformerParts parts_;
};

}  // namespace

TransformerParts find_transformer_parts(const Graph& graph) { return PartFinder(graph).find(); }

}  // namespace layerprof::graph
