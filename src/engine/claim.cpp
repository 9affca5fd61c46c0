#include "engine/claim.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <limits>
#include <map>
#include <numeric>

#include "engine/operators/matrices.h"
#include "engine/operators/operators.h"
#include "engine/operators/quantisation.h"
#include "engine/plan.h"
#include "engine/rewrite/quantised_operators.h"
#include "engine/rewrite/rewrite.h"
#include "engine/stages.h"

namespace layerprof::engine {
namespace {

using graph::ElementType;
using graph::Graph;
using graph::Node;
using graph::NodeId;
using graph::TensorId;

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

bool has_plain_inputs(const Graph& graph, const Node& node, size_t data_inputs,
                      const std::vector<bool>& shape_derived, DeviceKind device) {
  for (size_t index = 0; index < node.inputs.size(); ++index) {
    if (node.inputs[index] == graph::no_tensor) continue;
    const ElementType type = graph.tensors[node.inputs[index]].type;
    const bool is_data = index < data_inputs;
    const bool suits =
        type == ElementType::float32 ? is_data || constant_shape(graph, node, index) != nullptr
        : type == ElementType::boolean
            ? is_data && device == DeviceKind::cpu
            : is_used_as(type, ElementUse::size) && !is_data && shape_derived[node.inputs[index]];
    if (!suits) return false;
  }
  return true;
}

bool can_run(const Graph& graph, const Node& node, const std::vector<bool>& shape_derived,
             DeviceKind device) {
  // Before operator set 7, broadcasting followed other rules.
  constexpr int oldest_opset = 7;
  const Operator* const found = find_operator(graph, node, device);
  if (found == nullptr || graph.opset < oldest_opset || node.has_opaque_data ||
      node.parent != graph::no_node || node.input(0) == graph::no_tensor) {
    return false;
  }
  // A program is made for the values of its integers, so they must not be a model's data.
  if (node.op == "Cast" && holds_sizes(graph.tensors[node.input(0)]) &&
      !shape_derived[node.input(0)]) {
    return false;
  }
  const auto accepts = [&] { return found->accepts == nullptr || found->accepts(graph, node); };
  if (found->data_inputs == own_rule) return accepts();
  if (!has_no_output_from(node, 1) && node.op != "Split") return false;
  // These two take quantised inputs, and they check the types themselves.
  if (quantises(node) || dequantises(node)) return accepts();
  return has_plain_inputs(graph, node, found->data_inputs, shape_derived, device) && accepts();
}

// For a node that can_run() accepts. A GPU has no quantised or deformable kernels.
bool suits_gpu(const Graph& graph, const Node& node) {
  if (quantises(node) || dequantises(node) || node.op == "DeformConv") return false;
  for (size_t index = 0; index < node.inputs.size(); ++index) {
    if (dequantiser_of(graph, node, index) != nullptr) return false;
  }
  if (node.op == "ReduceMean") return is_global_mean(graph, node);
  if (node.op != "Conv") return true;
  const Shape& weights = *constant_shape(graph, node, 1);
  return weights.size() == 4 && std::max(weights[2], weights[3]) <= longest_gpu_window;
}

// The runtime turns Div, Erf, Add, Mul, Mul into one Gelu, unless a GPU takes a part of them.
void leave_gelu_whole(const Graph& graph, std::vector<bool>& runnable) {
  const std::vector<std::vector<NodeId>> readers = graph::find_consumers(graph);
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
// inputs and outputs. One convolution that suits Winograd's algorithm is enough, and so is an
// attention or a quantised product. Any other product is about as fast in the runtime, so several
// are needed. On a GPU, one product is assumed to be enough.
int gain_of(const Graph& graph, const Node& node, DeviceKind device) {
  if (device == DeviceKind::gpu)
    return node.op == "Conv" || node.op == "Gemm" ? worthwhile_gain : 0;
  if (is_beyond_some_runtimes(node)) return worthwhile_gain;
  constexpr std::string_view clear_gains[] = {
      "MatMulNBits", "MatMulInteger",      "ConvInteger",         "STFT",
      "Attention",   "MultiHeadAttention", "GroupQueryAttention", "ConvTranspose"};
  if (std::ranges::count(clear_gains, node.op) > 0) return worthwhile_gain;
  if (node.op == "MatMul" || node.op == "Softmax") return 1;
  if (node.op == "Gemm") return has_matrix(node) ? 1 : 0;
  if (node.op != "Conv") return 0;
  constexpr int64_t fewest_channels = 4;
  constexpr int64_t fewest_signal_channels = 16;
  const Shape& weights = *constant_shape(graph, node, 1);
  if (weights.size() == 3) {
    const bool suits = has_matrix(node) && weights[2] >= 3 &&
                       node.attribute("strides", Shape{1}) == Shape{1} &&
                       std::min(weights[0], weights[1]) >= fewest_signal_channels;
    return suits ? worthwhile_gain : 1;
  }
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
  if (weights != nullptr && has_matrix(node))
    return 2 * usual_side * graph::element_count(*weights);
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
// taken, and so is an attention, whose work cannot be told from the graph.
void drop_groups_that_slow_loading(const Graph& graph, std::vector<std::vector<NodeId>>& groups) {
  constexpr size_t cheap_node_visits = 64'000;
  constexpr size_t fewest_groups = 8;
  constexpr double repaying_flops_per_node = 10'000;
  const size_t nodes = std::max<size_t>(graph.nodes.size(), 1);
  const size_t cheap_groups = std::clamp(cheap_node_visits / nodes, fewest_groups, most_groups);
  if (groups.size() <= cheap_groups) return;

  const double repaying_flops = repaying_flops_per_node * static_cast<double>(nodes);
  constexpr double needed = std::numeric_limits<double>::infinity();
  std::multimap<double, std::vector<NodeId>, std::greater<>> by_flops;
  for (std::vector<NodeId>& group : groups) {
    double flops = 0;
    for (const NodeId id : group) {
      const Node& node = graph.nodes[id];
      flops += is_beyond_some_runtimes(node) ? needed : estimate_flops(graph, node);
      if (node.op == "Softmax" || node.op.ends_with("Attention")) flops += repaying_flops;
    }
    by_flops.emplace(flops, std::move(group));
  }
  groups.clear();
  for (auto& [flops, group] : by_flops) {
    const bool repays = flops >= repaying_flops;
    if (flops == needed || groups.size() < (repays ? most_groups : cheap_groups)) {
      groups.push_back(std::move(group));
    }
  }
}

// The integer products are written for x86. Elsewhere they are right, but slow.
bool is_slower_than_runtime([[maybe_unused]] const Node& node) {
#ifdef __x86_64__
  return false;
#else
  return node.op == "MatMulNBits" || node.op == "DynamicQuantizeLinear";
#endif
}

std::vector<std::vector<NodeId>> group_nodes(const Graph& graph, std::vector<bool> runnable,
                                             ClaimRule rule, DeviceKind device) {
  const std::vector<int> stages = find_stages(graph, runnable);
  // If the engine takes the whole model, there are no extra conversions, so any product is enough.
  const bool takes_all =
      std::ranges::count(runnable, false) == std::ranges::count_if(graph.nodes, is_part);
  const int threshold = rule == ClaimRule::everything ? 0 : takes_all ? 1 : worthwhile_gain;
  const std::vector<NodeId> roots = find_components(graph, runnable, stages);

  std::vector<int> gains(graph.nodes.size(), 0);
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    if (runnable[id]) gains[roots[id]] += gain_of(graph, graph.nodes[id], device);
  }
  // The components of one stage make one group: they often read the same inputs.
  std::map<int, std::vector<NodeId>> by_stage;
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    if (!runnable[id] || gains[roots[id]] < threshold) continue;
    std::vector<NodeId>& group = by_stage[stages[id]];
    group.push_back(id);
    for (const int64_t part : parts_of(graph.nodes[id])) group.push_back(static_cast<NodeId>(part));
  }
  std::vector<std::vector<NodeId>> groups;
  groups.reserve(by_stage.size());
  for (auto& [stage, nodes] : by_stage) std::ranges::sort(groups.emplace_back(std::move(nodes)));
  if (rule == ClaimRule::worthwhile) drop_groups_that_slow_loading(graph, groups);
  return groups;
}

// For each node, the index of its group, or the number of groups if it is in none.
std::vector<size_t> group_of_each(size_t nodes, const std::vector<std::vector<NodeId>>& groups) {
  std::vector<size_t> group_of(nodes, groups.size());
  for (size_t group = 0; group < groups.size(); ++group) {
    for (const NodeId id : groups[group]) group_of[id] = group;
  }
  return group_of;
}

// Rewriting makes floats of some integer tensors. That holds only inside one group. If such a
// tensor would enter or leave one, this leaves all their nodes to the runtime, and returns true.
bool leave_split_integers(const Graph& given, const Graph& rewritten,
                          const std::vector<std::vector<NodeId>>& groups,
                          std::vector<bool>& runnable) {
  const std::vector<size_t> group_of = group_of_each(given.nodes.size(), groups);
  std::vector<NodeId> involved;
  bool is_split = false;
  for (NodeId id = 0; id < given.node_count(); ++id) {
    for (const TensorId input : given.nodes[id].inputs) {
      const NodeId producer = producer_of(given, input);
      if (producer == graph::no_node ||
          given.tensors[input].type == rewritten.tensors[input].type) {
        continue;
      }
      involved.insert(involved.end(), {producer, id});
      is_split = is_split || group_of[producer] != group_of[id];
    }
  }
  for (const NodeId id : involved) runnable[id] = runnable[id] && !is_split;
  return is_split;
}

std::vector<std::vector<NodeId>> find_plain_groups(const Graph& given, ClaimRule rule,
                                                   DeviceKind device) {
  Graph graph = given;
  if (device == DeviceKind::cpu) rewrite(graph, true);
  const std::vector<bool> shape_derived = find_shape_derived(graph);
  std::vector<bool> runnable(graph.nodes.size());
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    const Node& node = graph.nodes[id];
    runnable[id] = can_run(graph, node, shape_derived, device) &&
                   (device == DeviceKind::cpu || suits_gpu(graph, node)) &&
                   (rule == ClaimRule::everything || !is_slower_than_runtime(node));
  }
  if (device == DeviceKind::gpu) leave_gelu_whole(graph, runnable);
  std::vector<std::vector<NodeId>> groups = group_nodes(graph, runnable, rule, device);
  if (!leave_split_integers(given, graph, groups, runnable)) return groups;
  return group_nodes(graph, runnable, rule, device);
}

// A node can be taken only if all that it was expanded to lies in one group. This marks the others
// in `graph` as nodes that cannot be claimed, and returns whether there were any.
bool leave_split_nodes(const std::vector<NodeId>& origins,
                       const std::vector<std::vector<NodeId>>& groups, Graph& graph) {
  const std::vector<size_t> group_of = group_of_each(origins.size(), groups);
  bool is_any_split = false;
  for (size_t id = 1; id < origins.size(); ++id) {
    if (origins[id] != origins[id - 1] || group_of[id] == group_of[id - 1]) continue;
    graph.nodes[origins[id]].has_opaque_data = true;
    is_any_split = true;
  }
  return is_any_split;
}

}  // namespace

std::vector<std::vector<NodeId>> find_groups(const Graph& given, ClaimRule rule,
                                             DeviceKind device) {
  if (device != DeviceKind::cpu) return find_plain_groups(given, rule, device);
  for (Graph graph = given;;) {
    const ExpandedGraph expanded = expand_quantised_operators(graph);
    std::vector<std::vector<NodeId>> groups = find_plain_groups(expanded.graph, rule, device);
    if (leave_split_nodes(expanded.origins, groups, graph)) continue;
    for (std::vector<NodeId>& group : groups) group = origins_of(group, expanded.origins);
    return groups;
  }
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

std::string group_key(const Graph& group) {
  std::vector<NodeId> nodes(group.nodes.size());
  std::iota(nodes.begin(), nodes.end(), 0);
  return group_key(group, nodes);
}

}  // namespace layerprof::engine
