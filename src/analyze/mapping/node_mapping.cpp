// The mapping is made in four passes over the executed graph:
//
//   1. Find each node's core: the node of the model that does its main work.
//   2. Add the nodes after the core that the executed node's attributes say were fused into it.
//   3. Add all the unclaimed nodes between the executed node's inputs and its outputs.
//   4. Where one operator was expanded into several nodes, give them all the same sources.
#include "analyze/mapping/node_mapping.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "analyze/mapping/known_values.h"
#include "analyze/mapping/node_rewrites.h"

namespace layerprof::analyze {
namespace {

using graph::Graph;
using graph::no_node;
using graph::no_tensor;
using graph::Node;
using graph::NodeId;
using graph::TensorId;

// The most nodes that vanish between two cores, as in batch norm, add, ReLU, Q, DQ, pad.
constexpr int farthest_core = 10;

class Mapper {
 public:
  Mapper(const Graph& model, const Graph& executed)
      : model_(model),
        executed_(executed),
        names_(model),
        first_equal_(find_equal_tensors(model)),
        is_static_(find_static_tensors(model)),
        readers_(model.tensors.size()),
        is_claimed_(model.nodes.size(), false),
        is_in_memory_(model.tensors.size(), false),
        origin_(executed.tensors.size(), no_tensor),
        kept_its_name_(executed.tensors.size(), false),
        core_(executed.nodes.size(), no_node),
        sources_(executed.nodes.size()) {
    const std::vector<std::vector<NodeId>> consumers = graph::find_consumers(model);
    for (TensorId id = 0; id < model.tensor_count(); ++id) {
      std::vector<NodeId>& readers = readers_[first_equal_[id]];
      readers.insert(readers.end(), consumers[id].begin(), consumers[id].end());
    }
  }

  std::vector<std::vector<NodeId>> map() && {
    tie_by_name();
    for (NodeId id = 0; id < executed_.node_count(); ++id) {
      if (core_[id] == no_node) set_core(id, find_core(executed_.nodes[id]));
      pass_on_origins(id);
    }
    for (NodeId id = 0; id < executed_.node_count(); ++id) {
      pass_on_origins(id);
      grow_core(id);
    }
    for (const TensorId origin : origin_) {
      if (origin != no_tensor) is_in_memory_[first_equal_[origin]] = true;
    }
    for (NodeId id = 0; id < executed_.node_count(); ++id) take_leftovers(id);
    share_with_later_steps();
    share_with_earlier_steps();
    for (std::vector<NodeId>& sources : sources_) {
      std::ranges::sort(sources);
      sources.erase(std::ranges::unique(sources).begin(), sources.end());
    }
    return std::move(sources_);
  }

 private:
  void claim(NodeId id, NodeId source) {
    sources_[id].push_back(source);
    is_claimed_[source] = true;
  }

  void set_core(NodeId id, NodeId core) {
    core_[id] = core;
    if (core != no_node) claim(id, core);
  }

  // Tensors and nodes that the runtime left alone.
  void tie_by_name() {
    for (TensorId id = 0; id < executed_.tensor_count(); ++id) {
      const graph::Tensor& tensor = executed_.tensors[id];
      origin_[id] = names_.tensor_named(tensor.name, tensor.body);
      kept_its_name_[id] = origin_[id] != no_tensor;
      if (kept_its_name_[id]) is_in_memory_[first_equal_[origin_[id]]] = true;
    }
    for (NodeId id = 0; id < executed_.node_count(); ++id) {
      const Node& node = executed_.nodes[id];
      const NodeId namesake = names_.node_named(node.name);
      if (namesake != no_node && is_candidate(namesake, node)) set_core(id, namesake);
    }
  }

  bool is_candidate(NodeId source_id, const Node& node) const {
    const Node& source = model_.nodes[source_id];
    const bool runs_in_steps = source.op == "HardSwish" && node.op != source.op;
    return (!is_claimed_[source_id] || runs_in_steps) && can_become(source.op, node.op) &&
           has_same_geometry(model_, source, executed_, node);
  }

  NodeId find_core(const Node& node) const {
    const auto named_output = std::ranges::find_if(node.outputs, [this](TensorId output) {
      return output != no_tensor && kept_its_name_[output];
    });
    if (named_output != node.outputs.end()) {
      const NodeId last = model_.tensors[origin_[*named_output]].producer;
      // The output of an If whose branch was inlined says nothing of the node that made it.
      if (last == no_node || !model_.nodes[last].has_body) return search_backwards(node, last);
    }
    const NodeId suggested = names_.suggested_source(node.name, node.op);
    const bool is_copy = suggested != no_node && node.op == "DequantizeLinear";
    if (is_copy) return suggested;  // The runtime gives each reader a DequantizeLinear of its own.
    const NodeId found = search_forwards(node, suggested);
    if (found != no_node || is_conversion(node.op)) return found;
    return suggested != no_node && is_candidate(suggested, node) ? suggested : no_node;
  }

  NodeId search_backwards(const Node& node, NodeId last) const {
    std::vector<NodeId> queue = {last};
    std::set<NodeId> seen = {last};
    for (size_t next = 0; next < queue.size(); ++next) {
      const NodeId id = queue[next];
      if (id == no_node) continue;
      if (is_candidate(id, node)) return id;
      if (is_claimed_[id]) continue;
      for (const TensorId input : model_.nodes[id].inputs) {
        if (input == no_tensor || is_static_[input] || is_in_memory_[first_equal_[input]]) continue;
        const NodeId producer = model_.tensors[input].producer;
        if (seen.insert(producer).second) queue.push_back(producer);
      }
    }
    return no_node;
  }

  // The nodes that read `start` through none but absorbable ones, and how far away each is.
  std::map<NodeId, int> nodes_after(TensorId start) const {
    std::map<NodeId, int> distances;
    std::vector<TensorId> frontier = {start};
    for (int distance = 0; distance < farthest_core && !frontier.empty(); ++distance) {
      std::vector<TensorId> next;
      for (const TensorId tensor : frontier) {
        for (const NodeId reader : readers_[first_equal_[tensor]]) {
          const Node& node = model_.nodes[reader];
          const bool is_new = distances.emplace(reader, distance).second;
          if (!is_new || is_claimed_[reader] || !is_absorbable(node.op)) continue;
          if (!node.outputs.empty() && node.outputs[0] != no_tensor)
            next.push_back(node.outputs[0]);
        }
      }
      frontier = std::move(next);
    }
    return distances;
  }

  // How many of the node's constants are the source's, directly or through a DequantizeLinear.
  int count_shared_constants(const Node& source, const Node& node) const {
    std::set<TensorId> constants;
    for (const TensorId input : source.inputs) {
      if (input == no_tensor || !is_static_[input]) continue;
      constants.insert(input);
      const NodeId producer = model_.tensors[input].producer;
      if (producer != no_node) constants.insert(model_.nodes[producer].input(0));
    }
    constants.erase(no_tensor);
    return static_cast<int>(std::ranges::count_if(node.inputs, [&](TensorId input) {
      return input != no_tensor && constants.contains(origin_[input]);
    }));
  }

  // Channels may have been padded to fill a vector, so the nearest count wins.
  int64_t channel_gap(const Node& source, const Node& node) const {
    const graph::Shape* const ours = convolution_weight(model_, source);
    const graph::Shape* const theirs = convolution_weight(executed_, node);
    return ours != nullptr && theirs != nullptr ? std::abs(ours->front() - theirs->front()) : 0;
  }

  // Whether the source reads the first of the node's inputs that is known and is no constant.
  bool reads_first_input(const Node& source, const Node& node) const {
    const auto first = std::ranges::find_if(node.inputs, [this](TensorId input) {
      return input != no_tensor && !executed_.tensors[input].is_constant &&
             origin_[input] != no_tensor;
    });
    return first != node.inputs.end() && std::ranges::any_of(source.inputs, [&](TensorId input) {
             return input != no_tensor && first_equal_[input] == first_equal_[origin_[*first]];
           });
  }

  NodeId search_forwards(const Node& node, NodeId suggested) const {
    // This saves searching a tensor's readers, which may be thousands, for the same answer.
    if (suggested != no_node && is_candidate(suggested, node) &&
        reads_first_input(model_.nodes[suggested], node)) {
      return suggested;
    }
    std::vector<std::map<NodeId, int>> reached;
    for (const TensorId input : node.inputs) {
      if (input == no_tensor || executed_.tensors[input].is_constant) continue;
      if (origin_[input] != no_tensor) reached.push_back(nodes_after(origin_[input]));
    }
    if (reached.empty()) return no_node;

    NodeId best = no_node;
    std::tuple<bool, int, int64_t, int, int64_t> best_score;
    for (const auto& [id, distance] : reached.front()) {
      if (!is_candidate(id, node)) continue;
      const Node& source = model_.nodes[id];
      // A convolution's fourth input is added to its result: the source does not read it.
      const int64_t inputs_read =
          node.op == "Conv" ? 1 : std::ranges::count_if(reached, [id = id](const auto& nodes) {
            return nodes.contains(id);
          });
      const std::tuple score(id == suggested, count_shared_constants(source, node), inputs_read,
                             -distance, -channel_gap(source, node));
      if (best == no_node || score > best_score) std::tie(best, best_score) = std::tie(id, score);
    }
    return best;
  }

  // An output with a new name holds the core's result. If there is no core, it holds the input's
  // value, converted.
  void pass_on_origins(NodeId id) {
    const Node& node = executed_.nodes[id];
    const auto data = std::ranges::find_if(node.inputs, [this](TensorId input) {
      return input != no_tensor && origin_[input] != no_tensor &&
             !executed_.tensors[input].is_constant;
    });
    for (size_t index = 0; index < node.outputs.size(); ++index) {
      const TensorId output = node.outputs[index];
      if (output == no_tensor || kept_its_name_[output]) continue;
      if (core_[id] != no_node) {
        const std::vector<TensorId>& outputs = model_.nodes[core_[id]].outputs;
        origin_[output] = index < outputs.size() ? outputs[index] : no_tensor;
      } else if (data != node.inputs.end()) {
        origin_[output] = origin_[*data];
      }
    }
  }

  // The only node that reads `tensor`. x * sigmoid(x) counts as one reader, and gives the Mul.
  NodeId sole_follower(TensorId tensor, bool may_be_gated) const {
    std::vector<NodeId> readers = readers_[first_equal_[tensor]];
    std::erase_if(readers, [this](NodeId id) { return model_.nodes[id].op == "Shape"; });
    const bool is_gated = may_be_gated && readers.size() == 2 && !is_claimed_[readers[0]] &&
                          model_.nodes[readers[0]].op.ends_with("Sigmoid") &&
                          model_.nodes[readers[1]].op == "Mul";
    if (readers.size() != 1 && !is_gated) return no_node;
    return is_claimed_[readers.back()] ? no_node : readers.back();
  }

  bool reads_dequantized(const Node& source) const {
    const NodeId producer =
        source.input(0) == no_tensor ? no_node : model_.tensors[source.input(0)].producer;
    return producer != no_node && model_.nodes[producer].op == "DequantizeLinear";
  }

  void grow_core(NodeId id) {
    const Node& node = executed_.nodes[id];
    const TensorId output = node.outputs.empty() ? no_tensor : node.outputs[0];
    if (core_[id] == no_node || output == no_tensor || kept_its_name_[output]) return;

    bool folds_constants = can_become("Conv", node.op) || can_become("MatMul", node.op);
    bool adds_input =
        node.op.ends_with("Conv") && !node.op.starts_with("Q") && node.input(3) != no_tensor;
    bool activates = node.attributes.contains("activation");
    bool quantizes = reads_dequantized(model_.nodes[core_[id]]);
    while (origin_[output] != no_tensor && !is_in_memory_[first_equal_[origin_[output]]]) {
      const NodeId next_id = sole_follower(origin_[output], activates);
      if (next_id == no_node) return;
      const Node& next = model_.nodes[next_id];
      const auto variables = std::ranges::count_if(
          next.inputs, [this](TensorId input) { return input != no_tensor && !is_static_[input]; });
      const bool is_affine =
          next.op == "BatchNormalization" || next.op == "Add" || next.op == "Mul";
      if (adds_input && can_become(next.op, "Add") && variables == 2) {
        adds_input = folds_constants = false;
      } else if (activates && (is_activation(next.op) || (next.op == "Mul" && variables == 2))) {
        activates = folds_constants = false;
      } else if (quantizes && next.op == "QuantizeLinear") {
        quantizes = folds_constants = false;
      } else {
        const bool is_clamp = next.op == "Relu" || next.op == "Clip";
        const bool vanishes = next.op == "Identity" || next.op == "Dropout" ||
                              (quantizes && is_clamp) ||
                              (folds_constants && is_affine && variables == 1);
        if (!vanishes) return;
      }
      origin_[output] = next.outputs.empty() ? no_tensor : next.outputs[0];
    }
  }

  // A conversion computes nothing, so this looks back through conversions for the node that did.
  NodeId computing_node(NodeId id) const {
    while (core_[id] == no_node && is_conversion(executed_.nodes[id].op)) {
      const TensorId input = executed_.nodes[id].input(0);
      if (input == no_tensor || kept_its_name_[input]) break;
      if (executed_.tensors[input].producer == no_node) break;
      id = executed_.tensors[input].producer;
    }
    return id;
  }

  void take_leftovers(NodeId id) {
    const Node& node = executed_.nodes[id];
    const NodeId computer = computing_node(id);
    std::vector<NodeId> stack = {core_[id]};
    bool takes_static = false;
    for (const TensorId output : node.outputs) {
      if (output == no_tensor || origin_[output] == no_tensor) continue;
      if (core_[id] == no_node && !kept_its_name_[output]) continue;
      stack.push_back(model_.tensors[origin_[output]].producer);
      takes_static = takes_static || is_static_[origin_[output]];
    }

    std::set<NodeId> seen = {no_node};
    while (!stack.empty()) {
      const NodeId source_id = stack.back();
      stack.pop_back();
      if (!seen.insert(source_id).second) continue;
      const Node& source = model_.nodes[source_id];
      const bool is_shared = source.op == "DequantizeLinear" && computer == id;
      if (is_claimed_[source_id] && source_id != core_[id] && !is_shared) continue;
      const bool is_own = source.op == "Transpose" && node.op == "ReorderOutput";
      claim(is_own ? id : computer, source_id);
      if (source.op == "Shape") continue;  // It does not need its input's values.
      for (const TensorId input : source.inputs) {
        if (input == no_tensor || is_in_memory_[first_equal_[input]]) continue;
        const NodeId producer = model_.tensors[input].producer;
        const bool was_folded = is_static_[input] && !takes_static && producer != no_node &&
                                model_.nodes[producer].op != "DequantizeLinear";
        if (!was_folded) stack.push_back(producer);
      }
    }
  }

  // The first step may keep the operator's name, and a later one make its output: the shape of a
  // transposed tensor becomes a Shape, and a Gather that reorders it.
  void share_with_later_steps() {
    for (NodeId id = 0; id < executed_.node_count(); ++id) {
      const Node& node = executed_.nodes[id];
      if (!sources_[id].empty() || is_conversion(node.op)) continue;
      for (const TensorId output : node.outputs) {
        if (output == no_tensor || !kept_its_name_[output]) continue;
        const NodeId source = model_.tensors[origin_[output]].producer;
        const bool follows_it = std::ranges::any_of(node.inputs, [&](TensorId input) {
          const NodeId earlier = input == no_tensor ? no_node : executed_.tensors[input].producer;
          return earlier != no_node && !kept_its_name_[input] && core_[earlier] == source;
        });
        if (source != no_node && follows_it) claim(id, source);
      }
    }
  }

  void share_with_earlier_steps() {
    for (NodeId id = executed_.node_count() - 1; id >= 0; --id) {
      // The steps of an expansion have no names; what the runtime inserts does.
      const bool is_step = executed_.nodes[id].name.empty() || core_[id] == no_node;
      for (const TensorId input : executed_.nodes[id].inputs) {
        if (input == no_tensor || kept_its_name_[input]) continue;
        const NodeId producer = executed_.tensors[input].producer;
        if (producer == no_node || !sources_[producer].empty()) continue;
        const Node& earlier = executed_.nodes[producer];
        if (!is_conversion(earlier.op) || (is_step && earlier.name.empty())) {
          sources_[producer] = sources_[id];
        }
      }
    }
  }

  const Graph& model_;
  const Graph& executed_;
  NameIndex names_;

  // Of the model's tensors and nodes. Some are indexed by first_equal_, as marked.
  std::vector<TensorId> first_equal_;
  std::vector<bool> is_static_;
  std::vector<std::vector<NodeId>> readers_;  // By first_equal_.
  std::vector<bool> is_claimed_;
  std::vector<bool> is_in_memory_;  // By first_equal_: an executed tensor holds its value.

  // Of the executed tensors and nodes.
  std::vector<TensorId> origin_;  // The model's tensor whose value it holds.
  std::vector<bool> kept_its_name_;
  std::vector<NodeId> core_;
  std::vector<std::vector<NodeId>> sources_;
};

}  // namespace

std::vector<std::vector<NodeId>> map_nodes(const Graph& model, const Graph& executed) {
  return Mapper(model, executed).map();
}

}  // namespace layerprof::analyze
