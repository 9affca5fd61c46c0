// Builds small graphs for tests, by the names of their tensors.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace layerprof::testing {

class GraphBuilder {
 public:
  using Attributes = decltype(graph::Node::attributes);

  graph::Tensor& tensor(const std::string& name) { return graph_.tensors[id_of(name)]; }

  GraphBuilder& input(const std::string& name, const graph::Shape& shape,
                      std::vector<std::string> symbols = {},
                      graph::ElementType type = graph::ElementType::float32) {
    symbols.resize(shape.size());
    shaped(name, shape, type).tensor(name).symbols = std::move(symbols);
    graph_.inputs.push_back(id_of(name));
    return *this;
  }

  GraphBuilder& constant(const std::string& name, const graph::Shape& shape) {
    shaped(name, shape).tensor(name).is_constant = true;
    return *this;
  }

  GraphBuilder& shaped(const std::string& name, const graph::Shape& shape,
                       graph::ElementType type = graph::ElementType::float32) {
    tensor(name).shape = shape;
    tensor(name).type = type;
    return *this;
  }

  GraphBuilder& node(const std::string& name, const std::string& op,
                     const std::vector<std::string>& inputs, const std::string& output,
                     Attributes attributes = {}) {
    graph::Node node{.name = name, .op = op, .attributes = std::move(attributes)};
    for (const std::string& input : inputs) node.inputs.push_back(id_of(input));
    node.outputs = {id_of(output)};
    graph_.add_node(std::move(node));
    return *this;
  }

  graph::Graph& graph() { return graph_; }

 private:
  graph::TensorId id_of(const std::string& name) {
    if (name.empty()) return graph::no_tensor;
    const auto found = std::ranges::find(graph_.tensors, name, &graph::Tensor::name);
    if (found == graph_.tensors.end()) return graph_.add_tensor({.name = name});
    return static_cast<graph::TensorId>(found - graph_.tensors.begin());
  }

  graph::Graph graph_;
};

}  // namespace layerprof::testing
