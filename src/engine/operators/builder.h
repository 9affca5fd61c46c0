// What an operator sees while its node is lowered: its inputs as views, and a program to add to.
#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "engine/program.h"
#include "graph/graph.h"

namespace layerprof::engine {

class Builder {
 public:
  Builder(const graph::Graph& graph, const std::vector<InputSignature>& inputs);

  // Inputs and results below are this node's.
  void begin_node(graph::NodeId id);
  // Moves the graph's outputs into place.
  Program finish();

  const graph::Graph& graph() const { return graph_; }
  graph::NodeId node_id() const { return node_; }

  View input(size_t index);
  // For a node that does not read the data.
  const Shape& input_shape(size_t index);
  // An int64 input, whose values are known by now.
  const InputSignature& integers(size_t index);

  View constant(std::vector<float> values, const Shape& shape);
  // Throws Error if the shape is absurdly large.
  View allocate(const Shape& shape, const AxisOrder& order);
  // The same values, dense in `order` and in the arena; copied there if need be.
  View arrange(const View& view, const AxisOrder& order);
  // The same values under another shape; copied if strides cannot express that.
  View reshape(const View& view, const Shape& shape);
  // For a result that could have any layout: row-major if it leaves the engine, else `usual`.
  AxisOrder result_order(const AxisOrder& usual) const;

  // Adds a step that does the node's work, and returns its output.
  View emit(Step step);
  void set_result(View view);
  void set_result(InputSignature integers);

 private:
  struct Value {
    std::optional<View> view;
    std::optional<InputSignature> integers;
    // Nodes that only changed the view. They count as part of the next step that reads it.
    std::vector<graph::NodeId> free_nodes;
  };

  Value& value_of(graph::TensorId id);
  View add_buffer(Buffer buffer, const Shape& shape, const AxisOrder& order);
  void emit_copy(const View& from, const View& to);
  void place_output(size_t index);

  const graph::Graph& graph_;
  Program program_;
  std::vector<Value> values_;                    // By tensor.
  std::vector<std::pair<View, View>> arranged_;  // Copies made so far, so that none is repeated.
  graph::NodeId node_ = graph::no_node;
  std::vector<graph::NodeId> free_nodes_;  // Of the node's inputs, and not yet in a step.
  bool node_has_step_ = false;
};

}  // namespace layerprof::engine
