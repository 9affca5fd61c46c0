// How far two models' outputs are apart, and the layer in which that begins.
#pragma once

#include <optional>

#include "collect/onnx/runtime/session.h"
#include "profile/context.h"

namespace layerprof::app {

struct FedModel {
  const collect::Model& model;
  const collect::Inputs& inputs;
};

using Tensors = std::map<std::string, collect::TensorData>;

// The relative L2 error of the second model's worst output. Outputs are matched by name, or else by
// place. It is infinite if there are none to compare.
double worst_output_error(const graph::Graph& first, const Tensors& expected,
                          const graph::Graph& second, const Tensors& actual);

// The layers are compared through the tensors that have the same name in both, as quantisers and
// optimisers leave them. Nothing if the runtime alone cannot run the models.
std::optional<profile::Divergence> find_divergence(const collect::Runtime& runtime,
                                                   const collect::SessionConfig& config,
                                                   const FedModel& first, const FedModel& second);

}  // namespace layerprof::app
