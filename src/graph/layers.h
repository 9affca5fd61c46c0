// The tree of a model's layers, and the layer of each node.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "graph/graph.h"

namespace layerprof::graph {

struct Layer {
  std::string path;
  std::string type;  // Empty if unknown.
  int parent = -1;
  int calls = 1;  // In one pass through the graph.
};

struct LayerTree {
  std::vector<Layer> layers;  // The root first, and parents before their children.
  std::vector<int> layer_of_node;
  // Layers that have no node, because the exporter folded them into this one.
  std::vector<std::pair<int, NodeId>> folded;
};

// In a model with no module names, each node is a layer, under its own name.
LayerTree find_layers(const Graph& graph);

}  // namespace layerprof::graph
