#include "app/divergence.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <span>

#include "collect/onnx/runtime/runtime_error.h"
#include "graph/layers.h"

namespace layerprof::app {
namespace {

// Below this, two outputs differ only by rounding, which has no one source.
constexpr double rounding_error = 1e-5;
constexpr double telling_share = 0.1;
// Layers are compared in order, until one differs. This much of their results is held at a time.
constexpr double most_held_bytes = 256e6;
constexpr size_t most_held_tensors = 256;

struct Probe {
  std::string layer;
  std::string tensor;
  double bytes = 0;
};

// The last float tensor of each stretch of a layer's nodes that the other model has too.
std::vector<Probe> list_probes(const FedModel& first, const graph::Graph& other) {
  std::map<std::string, graph::Shape> shapes;
  for (const auto& [name, tensor] : first.inputs) shapes[name] = tensor.shape;
  const graph::Graph graph = first.model.infer_shapes(shapes);
  std::set<std::string_view> shared;
  for (const graph::Tensor& tensor : other.tensors) {
    if (tensor.producer != graph::no_node && tensor.body.empty()) shared.insert(tensor.name);
  }
  const graph::LayerTree tree = graph::find_layers(graph);
  std::vector<Probe> probes;
  for (graph::NodeId id = 0; id < graph.node_count(); ++id) {
    const graph::Node& node = graph.nodes[id];
    if (node.parent != graph::no_node || node.outputs.empty() ||
        node.outputs[0] == graph::no_tensor)
      continue;
    const graph::Tensor& result = graph.tensors[node.outputs[0]];
    if (!graph::is_floating_point(result.type) || !shared.contains(result.name)) continue;
    const std::string& path = tree.layers[tree.layer_of_node[id]].path;
    const std::string layer = path.empty() ? node.name : path;
    if (!probes.empty() && probes.back().layer == layer) probes.pop_back();
    probes.push_back({layer, result.name, result.size_bytes().value_or(0)});
  }
  return probes;
}

class Comparer {
 public:
  Comparer(const collect::Runtime& runtime, const collect::SessionConfig& config)
      : runtime_(runtime), config_(config) {}

  // The model's outputs, and these tensors.
  Tensors compute(const FedModel& fed, std::span<const Probe> probes) const {
    const graph::Graph& graph = fed.model.graph();
    std::vector<std::string> names;
    for (const Probe& probe : probes) {
      const auto is_it = [&](graph::TensorId id) { return graph.tensors[id].name == probe.tensor; };
      if (std::ranges::none_of(graph.outputs, is_it)) names.push_back(probe.tensor);
    }
    collect::Session session(
        runtime_, names.empty() ? fed.model.original() : fed.model.with_outputs(names), config_);
    return collect::copies_of(runtime_,
                              session.run(collect::to_values(runtime_, fed.inputs)).outputs);
  }

  void find_layer(const FedModel& first, const FedModel& second,
                  profile::Divergence& result) const {
    const std::vector<Probe> probes = list_probes(first, second.model.graph());
    for (std::span<const Probe> rest = probes; !rest.empty();) {
      size_t count = 0;
      for (double bytes = 0;
           count < std::min(rest.size(), most_held_tensors) && bytes < most_held_bytes; ++count) {
        bytes += rest[count].bytes;
      }
      const Tensors expected = compute(first, rest.first(count));
      const Tensors actual = compute(second, rest.first(count));
      for (const Probe& probe : rest.first(count)) {
        if (!expected.contains(probe.tensor) || !actual.contains(probe.tensor)) continue;
        const double error =
            collect::relative_l2_error(actual.at(probe.tensor), expected.at(probe.tensor));
        if (!std::isfinite(error) || error < telling_share * *result.error) continue;
        result.layer = probe.layer;
        result.layer_error = error;
        return;
      }
      rest = rest.subspan(count);
    }
  }

 private:
  const collect::Runtime& runtime_;
  const collect::SessionConfig& config_;
};

}  // namespace

double worst_output_error(const graph::Graph& first, const Tensors& expected,
                          const graph::Graph& second, const Tensors& actual) {
  std::optional<double> worst;
  for (size_t place = 0; place < first.outputs.size(); ++place) {
    const std::string& name = first.tensors[first.outputs[place]].name;
    auto found = actual.find(name);
    if (found == actual.end() && place < second.outputs.size()) {
      found = actual.find(second.tensors[second.outputs[place]].name);
    }
    if (found == actual.end() || !expected.contains(name)) continue;
    const double error = collect::relative_l2_error(found->second, expected.at(name));
    worst = std::max(worst.value_or(0), error);
  }
  return worst.value_or(INFINITY);
}

std::optional<profile::Divergence> find_divergence(const collect::Runtime& runtime,
                                                   const collect::SessionConfig& config,
                                                   const FedModel& first, const FedModel& second) {
  const Comparer comparer(runtime, config);
  std::optional<profile::Divergence> result;
  try {
    const double error = worst_output_error(first.model.graph(), comparer.compute(first, {}),
                                            second.model.graph(), comparer.compute(second, {}));
    result.emplace();
    if (std::isfinite(error)) result->error = error;
    if (result->error > rounding_error) comparer.find_layer(first, second, *result);
  } catch (const collect::RuntimeError&) {  // NOLINT(bugprone-empty-catch): what was found is kept.
  }
  return result;
}

}  // namespace layerprof::app
