// Finds the modules that each kernel of a compiled graph came from.
#pragma once

#include <vector>

#include "collect/torch/module_layers.h"

namespace layerprof::collect {

struct KernelSource {
  std::string name;
  std::string op;
  profile::LayerId layer = profile::no_layer;  // None: the layer that calls the graph.
};

struct KernelPlace {
  profile::LayerId owner = profile::no_layer;
  std::vector<KernelSource> sources;
};

// Whether the graph updates weights. Its work then does not go to the layers that own them.
bool is_optimizer(const CompiledGraph& graph);

// One for each kernel: by the compiler's own record if the graph has it, else by the weights that
// the kernels read.
std::vector<KernelPlace> place_kernels(const CompiledGraph& graph, profile::LayerId caller,
                                       ModuleLayers& layers);

}  // namespace layerprof::collect
