#include "engine/claim.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <limits>
#include <map>
#include <numeric>

#include "engine/operators/operators.h"
#include "engine/operators/quantisation.h"
#include "engine/plan.h"

namespace layerprof::engine {
namespace {

using graph::ElementType;
using graph::Graph;
using graph::Node;
using graph::NodeId;
using graph::TensorId;
using Readers = std::vector<std::vector<NodeId>>;  // By tensor.

// For each tensor, whether its values are fixed once the shapes of the graph's inputs are.
std::vector<bool> find_shape_derived(const Graph& graph) {
  std::vector<bool> derived(graph.tensors.size());
  for (TensorId id = 0; id < graph.tensor_count(); ++id)
    derived[id] = graph.tensors[id].is_constant;
  for (const Node& node : graph.nodes) {
    const bool follows = !node.has_body && !node.op.starts_with("Random") &&
                         std::ranges::all_of(node.inputs, [&](TensorId input) {
                           return input == graph::no_tensor || derived[input];
                         });
    for (const TensorId output : node.outputs) {
      if (output != graph::no_tensor) derived[output] = follows || node.op == "Shape";
    }
  }
  return derived;
}

NodeId producer_of(const Graph& graph, TensorId id) {
  return id == graph::no_tensor ? graph::no_node : graph.tensors[id].producer;
}

bool can_run(const Graph& graph, const Node& node, const std::vector<bool>& shape_derived) {
  // Before operator set 7, broadcasting followed other rules.
  constexpr int oldest_opset = 7;
  const Operator* const found = find_operator(graph, node);
  if (found == nullptr || graph.opset < oldest_opset || node.has_opaque_data ||
      node.parent != graph::no_node || node.input(0) == graph::no_tensor) {
    return false;
  }
  const auto is_used = [](TensorId id) { return id != graph::no_tensor; };
  if (std::ranges::count_if(node.outputs, is_used) != 1 && node.op != "Split") return false;
  // Only these two take quantised inputs, and they check the types themselves.
  if (quantises(node) || dequantises(node)) return found->accepts(graph, node);
  for (size_t index = 0; index < node.inputs.size(); ++index) {
    if (!is_used(node.inputs[index])) continue;
    const graph::Tensor& input = graph.tensors[node.inputs[index]];
    const bool suits = input.type == ElementType::float32
                           ? index < found->data_inputs || constant_shape(graph, node, index)
                           : is_used_as(input.type, ElementUse::size) &&
                                 index >= found->data_inputs && shape_derived[node.inputs[index]];
    if (!suits) return false;
  }
  return found->accepts == nullptr || found->accepts(graph, node);
}

// For a node that can_run() accepts. A GPU has no quantised or deformable kernels.
bool suits_gpu(const Graph& graph, const Node& node) {
  if (quantises(node) || dequantises(node) || node.op == "DeformConv") return false;
  for (size_t index = 0; index < node.inputs.size(); ++index) {
    if (dequantiser_of(graph, node, index) != nullptr) return false;
  }
  if (node.op != "Conv") return true;
  const Shape& weights = *constant_shape(graph, node, 1);
  return std::max(weights[2], weights[3]) <= longest_gpu_window;
}

// A node's stage is the largest number of times that a path to it enters the engine. A path
// that leaves the engine therefore never comes back to the same stage.
std::vector<int> find_stages(const Graph& graph, const std::vector<bool>& runnable) {
  std::vector<int> stages(graph.nodes.size(), 0);
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    stages[id] = runnable[id] ? 1 : 0;
    for (const TensorId input : graph.nodes[id].inputs) {
      const NodeId producer = producer_of(graph, input);
      if (producer == graph::no_node) continue;
      const bool enters = runnable[id] && !runnable[producer];
      stages[id] = std::max(stages[id], stages[producer] + (enters ? 1 : 0));
    }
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
    stages = find_stages(graph, runnable);
  } while (leave_split_units(graph, readers, differ_in_stage, runnable));
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    if (!runnable[id] || !dequantises(graph.nodes[id])) continue;
    for (const NodeId reader : readers[graph.nodes[id].outputs[0]]) stages[id] = stages[reader];
  }
  return stages;
}

// For each node, the root of its connected component within its stage.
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

// The runtime turns Div, Erf, Add, Mul, Mul into one Gelu, unless we take a part of them.
void leave_gelu_whole(const Graph& graph, const Readers& readers, std::vector<bool>& runnable) {
  const auto leave_if_arithmetic = [&](NodeId id) {
    const bool is_part =
        id != graph::no_node &&
        (graph.nodes[id].op == "Div" || graph.nodes[id].op == "Add" || graph.nodes[id].op == "Mul");
    if (is_part) runnable[id] = false;
    return is_part;
  };
  for (const Node& node : graph.nodes) {
    if (node.op != "Erf") continue;
    leave_if_arithmetic(producer_of(graph, node.input(0)));
    const Node* last = &node;
    for (int step = 0; step < 3; ++step) {
      const std::vector<NodeId>& next = readers[last->outputs[0]];
      if (next.size() != 1 || !leave_if_arithmetic(next[0])) break;
      last = &graph.nodes[next[0]];
    }
  }
}

constexpr int worthwhile_gain = 3;

// A score for what the engine gains on a node, to set against the cost of converting a group's
// inputs and outputs. One convolution that suits Winograd's algorithm is enough. Any other is about
// as fast in the runtime, so several are needed. On a GPU, one product is assumed to be enough.
int gain_of(const Graph& graph, const Node& node, DeviceKind device) {
  if (device == DeviceKind::gpu)
    return node.op == "Conv" || node.op == "Gemm" ? worthwhile_gain : 0;
  if (is_beyond_some_runtimes(node)) return worthwhile_gain;
  if (node.op != "Conv") return 0;
  constexpr int64_t fewest_channels = 4;
  const Shape& weights = *constant_shape(graph, node, 1);
  const Shape unit = {1, 1};
  const bool suits = weights[2] == 3 && weights[3] == 3 &&
                     node.attribute("strides", unit) == unit &&
                     std::min(weights[0], weights[1]) >= fewest_channels;
  return suits ? worthwhile_gain : 1;
}

// An estimate for one run. An unknown batch counts as 1, and an unknown height or width as 32.
double estimate_flops(const Graph& graph, const Node& node) {
  constexpr int64_t usual_side = 32;
  const Shape* const weights = constant_shape(graph, node, 1);
  if (weights == nullptr || !takes_weights_at(node, 1)) return 0;
  Shape output = graph.tensors[node.outputs[0]].shape.value_or(Shape());
  output.resize(weights->size(), graph::unknown_size);
  double flops = 2 * graph::element_count(*weights);
  for (size_t axis = 0; axis < output.size(); ++axis) {
    if (axis == 1) continue;  // The weights' size already counts the channels.
    const int64_t fallback = axis == 0 ? 1 : usual_side;
    flops *= static_cast<double>(output[axis] >= 0 ? output[axis] : fallback);
  }
  return flops;
}

// While it loads a model, the runtime sorts the whole graph twice for each group, which takes about
// 3.5 microseconds a node. For hundreds of groups in a large graph, that is most of the loading
// time. So beyond a number of groups that costs little, a group is taken only if its gain repays
// that time within about a hundred runs. A group that the runtime may be unable to run is always
// taken.
void drop_groups_that_slow_loading(const Graph& graph, std::vector<std::vector<NodeId>>& groups) {
  constexpr size_t cheap_node_visits = 64'000;
  constexpr size_t fewest_groups = 8;
  constexpr double repaying_flops_per_node = 10'000;
  const size_t nodes = std::max<size_t>(graph.nodes.size(), 1);
  const size_t cheap_groups = std::clamp(cheap_node_visits / nodes, fewest_groups, most_groups);
  if (groups.size() <= cheap_groups) return;

  constexpr double needed = std::numeric_limits<double>::infinity();
  std::multimap<double, std::vector<NodeId>, std::greater<>> by_flops;
  for (std::vector<NodeId>& group : groups) {
    double flops = 0;
    for (const NodeId id : group) {
      const Node& node = graph.nodes[id];
      flops += is_beyond_some_runtimes(node) ? needed : estimate_flops(graph, node);
    }
    by_flops.emplace(flops, std::move(group));
  }
  groups.clear();
  for (auto& [flops, group] : by_flops) {
    const bool repays = flops >= repaying_flops_per_node * static_cast<double>(nodes);
    if (flops == needed || groups.size() < (repays ? most_groups : cheap_groups)) {
      groups.push_back(std::move(group));
    }
  }
}

}  // namespace

std::vector<std::vector<NodeId>> find_groups(const Graph& graph, ClaimRule rule,
                                             DeviceKind device) {
  const std::vector<bool> shape_derived = find_shape_derived(graph);
  std::vector<bool> runnable(graph.nodes.size());
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    runnable[id] = can_run(graph, graph.nodes[id], shape_derived) &&
                   (device == DeviceKind::cpu || suits_gpu(graph, graph.nodes[id]));
  }
  const Readers readers = graph::find_consumers(graph);
  leave_gelu_whole(graph, readers, runnable);
  const std::vector<int> stages = find_stages_of_units(graph, readers, runnable);
  // If the engine takes the whole model, there are no extra conversions, so any convolution is
  // enough.
  const int threshold = rule == ClaimRule::everything              ? 0
                        : std::ranges::count(runnable, false) == 0 ? 1
                                                                   : worthwhile_gain;
  const std::vector<NodeId> roots = find_components(graph, runnable, stages);

  std::vector<int> gains(graph.nodes.size(), 0);
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    if (runnable[id]) gains[roots[id]] += gain_of(graph, graph.nodes[id], device);
  }
  // The components of one stage make one group: they often read the same inputs.
  std::map<int, std::vector<NodeId>> by_stage;
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    if (runnable[id] && gains[roots[id]] >= threshold) {
      by_stage[stages[id]].push_back(id);
    }
  }
  std::vector<std::vector<NodeId>> groups;
  groups.reserve(by_stage.size());
  for (auto& [stage, nodes] : by_stage) groups.push_back(std::move(nodes));
  if (rule == ClaimRule::worthwhile) drop_groups_that_slow_loading(graph, groups);
  return groups;
}

bool is_beyond_some_runtimes(const Node& node) { return node.op == "DeformConv"; }

std::string group_key(const Graph& graph, std::span<const NodeId> nodes) {
  uint64_t sum = 0;
  for (const NodeId id : nodes) {
    const Node& node = graph.nodes[id];
    const Shape* const weights = constant_shape(graph, node, 1);
    sum += fingerprint(fmt::format("{} {} {}", node.op, graph.tensors[node.outputs[0]].name,
                                   weights != nullptr ? graph::format_shape(*weights) : ""));
  }
  return fmt::format("{:016x}", sum);
}

}  // namespace layerprof::engine
