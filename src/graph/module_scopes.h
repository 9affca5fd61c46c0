// Reads which module each node was exported from, out of what the exporters leave behind.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace layerprof::graph {

struct ModuleScope {
  std::string path;  // As in PyTorch's named_modules(); "" is the root.
  // Tells apart the calls of one module, where the exporter does.
  std::optional<std::string> call;
};

// The best evidence of its modules that a model has.
enum class Evidence { none, weights, nodes };

struct ModuleScopes {
  Evidence evidence = Evidence::none;
  // For each node; nothing where it carries no trace of a module.
  std::vector<std::optional<ModuleScope>> of_node;
  // Class names by path, where the exporter recorded them.
  std::map<std::string, std::string> types;
  // Modules that the exporter folded into a node of another: a batch norm into its convolution.
  std::vector<std::pair<std::string, NodeId>> folded;
};

// The module in a node's scoped name: "layer1.0.conv1" of "/layer1/layer1.0/conv1/Conv".
std::optional<std::string> module_path_in(std::string_view name);

// Tries, in order: the metadata of PyTorch's Dynamo exporter; a scoped node name, as its
// TorchScript exporter and tf2onnx write; the name of the node's weight.
ModuleScopes read_module_scopes(const Graph& graph);

}  // namespace layerprof::graph
