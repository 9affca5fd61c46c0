#include "analyze/tables/passes.h"

#include <algorithm>

namespace layerprof::analyze {
namespace {

using profile::LayerRole;

// A range that the user named has no type, and is taken for a part of the model only if it has a
// backward pass.
Passes add_up(const Result& result, std::vector<LayerPasses> layers) {
  const auto both = [](const LayerPasses& one) { return one.forward_ms + one.backward_ms; };
  std::erase_if(layers, [&](const LayerPasses& one) {
    const LayerRow& layer = result.layers[one.layer];
    const bool is_module = !layer.type.empty() && layer.role == LayerRole::model;
    return layer.role == LayerRole::communication || both(one) <= 0 ||
           (!is_module && one.backward_ms <= 0);
  });
  std::ranges::stable_sort(layers, std::greater(), both);
  Passes passes{.layers = std::move(layers)};
  for (const LayerPasses& layer : passes.layers) {
    passes.forward_ms += layer.forward_ms;
    passes.backward_ms += layer.backward_ms;
  }
  return passes;
}

}  // namespace

bool is_of_forward_pass(LayerRole role) {
  return role == LayerRole::model || role == LayerRole::loss || role == LayerRole::compiled_code;
}

std::vector<double> time_outside_passes(std::span<const LayerRow> layers) {
  std::vector<double> outside(layers.size(), 0);
  for (size_t index = layers.size(); index-- > 0;) {
    const LayerRow& layer = layers[index];
    if (!is_of_forward_pass(layer.role)) outside[index] = layer.total_ms.value_or(0);
    if (layer.parent >= 0) outside[layer.parent] += outside[index];
  }
  return outside;
}

Passes host_passes(const Result& result) {
  std::vector<LayerPasses> layers;
  layers.reserve(result.layers.size());
  for (int id = 0; id < std::ssize(result.layers); ++id) {
    const LayerRow& layer = result.layers[id];
    layers.push_back({id, layer.self_ms.value_or(0), layer.backward_self_ms.value_or(0)});
  }
  return add_up(result, std::move(layers));
}

Passes device_passes(const Result& result, std::span<const Call> calls) {
  std::vector<LayerPasses> layers(result.layers.size());
  for (int id = 0; id < std::ssize(layers); ++id) layers[id].layer = id;
  for (const Call& call : calls) {
    if (call.caller != no_call || call.layer == profile::no_layer) continue;
    LayerPasses& layer = layers[call.layer];
    (call.is_backward ? layer.backward_ms : layer.forward_ms) += call.device_ms.value_or(0);
  }
  return add_up(result, std::move(layers));
}

}  // namespace layerprof::analyze
