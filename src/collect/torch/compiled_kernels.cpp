#include "collect/torch/compiled_kernels.h"

#include <algorithm>
#include <set>

#include "graph/categories.h"
#include "platform/text.h"

namespace layerprof::collect {
namespace {

using profile::LayerId;
using profile::no_layer;
using Origins = std::vector<size_t>;  // Indices, in ascending order.

// A matrix product does far more for each element than whatever is fused with it.
constexpr double product_weight = 100;
constexpr int64_t least_filter_rank = 3;
constexpr std::string_view optimizer_path = "(optimizer)";

// For each kernel, the origins of each buffer that it writes: one that no earlier kernel names.
std::vector<std::vector<Origins>> find_outputs(const CompiledGraph& graph) {
  std::vector<std::vector<Origins>> outputs;
  std::set<std::string_view> named;
  for (const CompiledGraph::Kernel& kernel : graph.kernels) {
    outputs.emplace_back();
    for (const std::string& value : kernel.values) {
      const auto buffer = graph.origins_of_buffer.find(value);
      if (buffer == graph.origins_of_buffer.end() || buffer->second.empty()) continue;
      if (named.insert(value).second) outputs.back().push_back(buffer->second);
    }
  }
  return outputs;
}

// The layer whose operators touch the most elements. The first wins a tie.
LayerId costliest(std::span<const KernelSource> sources, std::span<const double> costs) {
  std::map<LayerId, double> sums;
  for (size_t index = 0; index < sources.size(); ++index)
    sums[sources[index].layer] += costs[index];
  const auto best = std::ranges::max_element(
      sources, {}, [&sums](const KernelSource& source) { return sums[source.layer]; });
  return best == sources.end() ? no_layer : best->layer;
}

LayerId layer_of(const CompiledGraph::Origin& origin, LayerId caller, ModuleLayers& layers) {
  if (!origin.exported_path.empty()) {
    return layers.of_exported(caller, origin.exported_path, origin.exported_type);
  }
  return origin.module ? layers.of_module(*origin.module) : no_layer;
}

bool is_product(std::string_view op) {
  const graph::Category category = graph::category_of_operator(op);
  return category == graph::Category::matrix_product || category == graph::Category::convolution;
}

// A buffer's origins also include the library call that consumes it. That call does its work
// elsewhere, so it has no cost in a generated kernel. It is listed as a source only if it is the
// sole origin (the kernel reorders its filter) or has already run (the kernel adds its bias). For a
// library call, in turn, only the last of its buffer's origins is its own work.
std::vector<KernelPlace> place_by_origins(const CompiledGraph& graph, LayerId caller,
                                          ModuleLayers& layers) {
  const std::vector<std::vector<Origins>> outputs = find_outputs(graph);
  const auto node_of = [&graph](size_t origin) { return graph.origins[origin].node; };
  std::map<int64_t, size_t> library_call_of;  // By node.
  for (size_t kernel = 0; kernel < graph.kernels.size(); ++kernel) {
    if (graph.kernels[kernel].is_generated) continue;
    for (const Origins& origins : outputs[kernel]) {
      library_call_of.emplace(node_of(origins.back()), kernel);
    }
  }

  std::vector<KernelPlace> places(graph.kernels.size());
  for (size_t kernel = 0; kernel < graph.kernels.size(); ++kernel) {
    std::map<size_t, double> cost_of;
    for (const Origins& origins : outputs[kernel]) {
      const int64_t last_node = node_of(origins.back());
      for (const size_t index : origins) {
        const CompiledGraph::Origin& origin = graph.origins[index];
        const auto call = library_call_of.find(origin.node);
        if (!graph.kernels[kernel].is_generated) {
          if (origin.node == last_node) cost_of[index] = is_product(origin.op) ? 1 : 0;
        } else if (call == library_call_of.end()) {
          cost_of[index] = origin.elements * (is_product(origin.op) ? product_weight : 1);
        } else if (call->second < kernel || node_of(origins.front()) == last_node) {
          cost_of[index] = 0;
        }
      }
    }
    std::vector<double> costs;
    for (const auto& [index, cost] : cost_of) {
      const CompiledGraph::Origin& origin = graph.origins[index];
      places[kernel].sources.push_back({origin.name, origin.op, layer_of(origin, caller, layers)});
      costs.push_back(cost);
    }
    places[kernel].owner = costliest(places[kernel].sources, costs);
  }
  return places;
}

// A kernel that reads no weights, such as attention, goes to the innermost layer that contains the
// kernels before and after it.
void place_between_neighbours(const ModuleLayers& layers, std::vector<KernelPlace>& places) {
  LayerId before = no_layer;
  auto next = places.begin();
  for (auto place = places.begin(); place != places.end(); ++place) {
    if (!place->sources.empty()) {
      before = place->owner;
      continue;
    }
    next = std::find_if(std::max(next, place), places.end(),
                        [](const KernelPlace& other) { return !other.sources.empty(); });
    if (before != no_layer && next != places.end()) {
      place->owner = layers.common_ancestor(before, next->owner);
    }
  }
}

// A generated kernel that reads convolutions' filters only changes their layout. Returns, for each
// buffer that a convolution uses as its filter, the weight that it was copied from.
std::map<std::string_view, std::string_view> find_laid_out_filters(const CompiledGraph& graph) {
  std::set<std::string_view> unexplained;
  for (const CompiledGraph::Kernel& kernel : graph.kernels) {
    if (!kernel.is_generated && contains(kernel.name, "convolution") &&
        !graph.weights.contains(kernel.second_argument)) {
      unexplained.insert(kernel.second_argument);
    }
  }
  std::map<std::string_view, std::string_view> made_of;
  for (const CompiledGraph::Kernel& kernel : graph.kernels) {
    std::vector<std::string_view> filters;
    std::vector<std::string_view> copies;
    for (const std::string& value : kernel.values) {
      const auto weight = graph.weights.find(value);
      if (weight != graph.weights.end() && weight->second.rank >= least_filter_rank) {
        filters.emplace_back(value);
      }
      if (unexplained.erase(value) > 0) copies.emplace_back(value);
    }
    if (!kernel.is_generated || filters.size() != copies.size()) continue;
    for (size_t index = 0; index < copies.size(); ++index) made_of[copies[index]] = filters[index];
  }
  return made_of;
}

std::vector<KernelPlace> place_by_weights(const CompiledGraph& graph, ModuleLayers& layers) {
  const std::map<std::string_view, std::string_view> made_of = find_laid_out_filters(graph);
  std::vector<KernelPlace> places;
  for (const CompiledGraph::Kernel& kernel : graph.kernels) {
    KernelPlace& place = places.emplace_back();
    std::vector<double> costs;
    for (const std::string& value : kernel.values) {
      const auto copy = kernel.is_generated ? made_of.end() : made_of.find(value);
      const auto weight =
          graph.weights.find(copy == made_of.end() ? value : std::string(copy->second));
      if (weight == graph.weights.end()) continue;
      place.sources.push_back({weight->first, "weight", layers.of_module(weight->second.module)});
      const bool is_laid_out = kernel.is_generated && weight->second.rank >= least_filter_rank;
      costs.push_back(is_laid_out ? 0 : 1);
    }
    place.owner = costliest(place.sources, costs);
  }
  place_between_neighbours(layers, places);
  return places;
}

}  // namespace

bool is_optimizer(const CompiledGraph& graph) {
  return graph.takes_gradients && std::ranges::none_of(graph.origins, [](const auto& origin) {
           return origin.module || !origin.exported_path.empty();
         });
}

std::vector<KernelPlace> place_kernels(const CompiledGraph& graph, LayerId caller,
                                       ModuleLayers& layers) {
  if (is_optimizer(graph)) {
    std::vector<KernelPlace> places = place_by_origins(graph, caller, layers);
    const LayerId optimizer = layers.of_path(std::string(optimizer_path));
    for (KernelPlace& place : places) {
      place.owner = optimizer;
      for (KernelSource& source : place.sources) source.layer = optimizer;
    }
    return places;
  }
  return graph.origins.empty() ? place_by_weights(graph, layers)
                               : place_by_origins(graph, caller, layers);
}

}  // namespace layerprof::collect
