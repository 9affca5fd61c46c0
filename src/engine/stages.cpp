// A decoder's cache is longer at each token, and a program is made for one set of shapes. So the
// nodes whose shapes follow the cache get stages of their own, the even ones. Only those few nodes
// are then planned again for each token, and the odd stages, with all the weights, are not.
#include "engine/stages.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "engine/operators/arithmetic.h"
#include "engine/operators/attention.h"
#include "engine/operators/matrices.h"
#include "engine/operators/operators.h"
#include "engine/operators/quantisation.h"

namespace layerprof::engine {
namespace {

using graph::Graph;
using graph::Node;
using graph::NodeId;
using graph::TensorId;
using Readers = std::vector<std::vector<NodeId>>;  // By tensor.

// How far a node has come from a cache. An attention's result no longer depends on its length.
enum class Progress { apart, finished, growing, past_softmax };

// The nodes from each cache to the end of its attention.
std::vector<bool> find_cache_followers(const Graph& graph, const std::vector<bool>& runnable) {
  std::vector<bool> is_input(graph.tensors.size());
  std::vector<bool> is_output(graph.tensors.size());
  for (const TensorId id : graph.inputs) is_input[id] = !graph.tensors[id].is_constant;
  for (const TensorId id : graph.outputs) is_output[id] = true;
  const auto extends_cache = [&](const Node& node) {
    return node.op == "Concat"
               ? node.inputs.size() == 2 && is_input[node.inputs[0]] && is_output[node.outputs[0]]
               : follows_cache(node);
  };
  std::vector<Progress> progress(graph.nodes.size(), Progress::apart);
  std::vector<bool> follows(graph.nodes.size());
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    const Node& node = graph.nodes[id];
    if (!runnable[id] || has_matrix(node) || takes_weights_at(node, 1) ||
        node.op.ends_with("QuantizeLinear")) {
      continue;
    }
    Progress& own = progress[id];
    if (extends_cache(node)) own = Progress::growing;
    for (const TensorId input : node.inputs) {
      const NodeId producer = producer_of(graph, input);
      if (producer != graph::no_node) own = std::max(own, progress[producer]);
    }
    // The Transpose after an attention costs nothing if it is in the same stage.
    follows[id] = own >= Progress::growing || (own == Progress::finished && node.op == "Transpose");
    if (own == Progress::finished) {
      own = Progress::apart;
    } else if (own == Progress::growing && node.op == "Softmax") {
      own = Progress::past_softmax;
    } else if (follows[id] && (node.op.ends_with("Attention") ||
                               (own == Progress::past_softmax && node.op == "MatMul"))) {
      own = Progress::finished;
    }
  }
  return follows;
}

// Each node gets the first stage of its sort in which its inputs are ready. A path that leaves the
// engine enters a later stage when it comes back.
std::vector<int> find_earliest_stages(const Graph& graph, const std::vector<bool>& runnable) {
  const std::vector<bool> follows = find_cache_followers(graph, runnable);
  std::vector<int> stages(graph.nodes.size(), 0);
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    int& stage = stages[id];
    stage = runnable[id] ? 1 : 0;
    for (const TensorId input : graph.nodes[id].inputs) {
      const NodeId producer = producer_of(graph, input);
      if (producer == graph::no_node) continue;
      stage = std::max(stage, stages[producer] + (runnable[id] && !runnable[producer] ? 1 : 0));
    }
    if (runnable[id] && (stage % 2 == 0) != follows[id]) ++stage;
  }
  return stages;
}

// A quantised operator forms a unit with the DequantizeLinear nodes before it and the
// QuantizeLinear after it. The engine and the runtime can each run a unit in integers only if they
// get all of it. So this leaves to the runtime each such node that `is_apart` from its operator.
// Returns whether it found any.
bool leave_split_units(const Graph& graph, const Readers& readers,
                       const std::function<bool(const std::vector<NodeId>&)>& is_apart,
                       std::vector<bool>& runnable) {
  bool has_changed = false;
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    const Node& node = graph.nodes[id];
    if (!runnable[id]) continue;
    if (quantises(node)) {
      const NodeId producer = producer_of(graph, node.input(0));
      runnable[id] = producer == graph::no_node || runnable[producer];
    } else if (dequantises(node) && is_apart(readers[node.outputs[0]])) {
      runnable[id] = false;
      if (graph.tensors[node.input(0)].is_constant) {  // Its readers would lack their weights.
        for (const NodeId reader : readers[node.outputs[0]]) runnable[reader] = false;
      }
    }
    has_changed = has_changed || !runnable[id];
  }
  return has_changed;
}

// The stages, once each DequantizeLinear is in that of its readers.
std::vector<int> find_stages_of_units(const Graph& graph, const Readers& readers,
                                      std::vector<bool>& runnable) {
  std::vector<int> stages;
  const auto has_one_left = [&](const std::vector<NodeId>& nodes) {
    return std::ranges::any_of(nodes, [&](NodeId id) { return !runnable[id]; });
  };
  const auto differ_in_stage = [&](const std::vector<NodeId>& nodes) {
    return std::ranges::any_of(nodes, [&](NodeId id) { return stages[id] != stages[nodes[0]]; });
  };
  do {
    while (leave_split_units(graph, readers, has_one_left, runnable)) {
    }
    stages = find_earliest_stages(graph, runnable);
  } while (leave_split_units(graph, readers, differ_in_stage, runnable));
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    if (!runnable[id] || !dequantises(graph.nodes[id])) continue;
    for (const NodeId reader : readers[graph.nodes[id].outputs[0]]) stages[id] = stages[reader];
  }
  return stages;
}

// Moves nodes without weights to the stage of their readers, where that is later. Otherwise a mask
// that the runtime makes would cut an attention in two, and views would have to be copied out.
void delay_cheap_nodes(const Graph& graph, const Readers& readers,
                       const std::vector<bool>& runnable, std::vector<int>& stages) {
  enum class Freedom { fixed, within_sort, anywhere };
  std::vector<Freedom> freedom(graph.nodes.size(), Freedom::fixed);
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    const Node& node = graph.nodes[id];
    if (!runnable[id] || node.outputs.size() != 1 || node.op == "Identity") continue;
    Freedom least = Freedom::anywhere;
    bool is_quantised = false;
    for (const TensorId input : node.inputs) {
      const NodeId producer = producer_of(graph, input);
      if (producer == graph::no_node || !runnable[producer]) continue;
      least = std::min(least, freedom[producer]);
      is_quantised = is_quantised || dequantises(graph.nodes[producer]);
    }
    const auto is_among = [&](std::span<const Operator> list) {
      return std::ranges::count(list, node.op, &Operator::name) > 0;
    };
    const bool rearranges = is_among(movement_operators()) || is_among(slice_operators());
    if (is_quantised) continue;
    if ((rearranges && node.op != "Concat") || (node.op == "MatMul" && !has_matrix(node))) {
      freedom[id] = std::max(least, Freedom::within_sort);
    } else if (node.op == "Shape") {
      freedom[id] = least == Freedom::anywhere ? least : Freedom::fixed;
    } else if (arithmetic_of(graph, node) || node.op == "Cast" || node.op == "Concat" ||
               node.op == "ConstantOfShape" || node.op == "WhereEqual") {
      // Its other operand may be a scale that was worked out from a shape.
      const NodeId first = producer_of(graph, node.input(0));
      const bool scales = (node.op == "Mul" || node.op == "Div") && first != graph::no_node &&
                          runnable[first] && freedom[first] != Freedom::fixed;
      freedom[id] = scales ? std::max(least, Freedom::within_sort) : least;
    }
  }
  for (NodeId id = graph.node_count(); id-- > 0;) {
    if (freedom[id] == Freedom::fixed) continue;
    const std::vector<NodeId>& next = readers[graph.nodes[id].outputs[0]];
    if (next.empty()) continue;
    const int stage = stages[next[0]];
    const bool agree = std::ranges::all_of(
        next, [&](NodeId reader) { return runnable[reader] && stages[reader] == stage; });
    if (agree && (freedom[id] == Freedom::anywhere || stage % 2 == stages[id] % 2)) {
      stages[id] = stage;
    }
  }
}

}  // namespace

std::vector<int> find_stages(const Graph& graph, std::vector<bool>& runnable) {
  const Readers readers = graph::find_consumers(graph);
  std::vector<int> stages = find_stages_of_units(graph, readers, runnable);
  delay_cheap_nodes(graph, readers, runnable, stages);
  return stages;
}

std::vector<NodeId> find_components(const Graph& graph, const std::vector<bool>& runnable,
                                    const std::vector<int>& stages) {
  std::vector<NodeId> roots(graph.nodes.size());
  std::iota(roots.begin(), roots.end(), 0);
  const auto root_of = [&](NodeId id) {
    while (roots[id] != id) id = roots[id] = roots[roots[id]];
    return id;
  };
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    for (const TensorId input : graph.nodes[id].inputs) {
      const NodeId producer = producer_of(graph, input);
      if (producer != graph::no_node && runnable[id] && runnable[producer] &&
          stages[producer] == stages[id]) {
        roots[root_of(id)] = root_of(producer);
      }
    }
  }
  for (NodeId id = 0; id < graph.node_count(); ++id) roots[id] = root_of(id);
  return roots;
}

}  // namespace layerprof::engine
