// The interface through which an operator lowers a node: it reads its inputs as views, and adds
// steps to the program.
#pragma once

#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "engine/program.h"
#include "graph/graph.h"

namespace layerprof::engine {

class Builder {
 public:
  Builder(const graph::Graph& graph, const std::vector<InputSignature>& inputs, DeviceKind device);

  // Inputs and results below are this node's.
  void begin_node(graph::NodeId id);
  // Moves the graph's outputs into place.
  Program finish();

  const graph::Graph& graph() const { return graph_; }
  graph::NodeId node_id() const { return node_; }
  bool is_for_cpu() const { return device_ == DeviceKind::cpu; }

  // As it is stored, which may be in bytes.
  View input(size_t index);
  View float_input(size_t index) { return convert(input(index), {}); }
  // Nothing if the input is left out.
  std::optional<View> optional_input(size_t index);
  // For a node that does not read the data.
  const Shape& input_shape(size_t index);
  // An input that holds sizes, whose values are known by now.
  const InputSignature& integers(size_t index);

  View constant(std::vector<float> values, const Shape& shape);
  std::optional<float> scalar_of(const View& view) const {
    return engine::scalar_of(program_, view);
  }
  // Throws Error if the shape is absurdly large.
  View allocate(const Shape& shape, const AxisOrder& order, const Encoding& encoding = {});
  // A kernel may read past a view's end only if the view is in the arena.
  bool is_in_arena(const View& view) const;
  // The same values, dense in `order` and in the arena; copied there if need be.
  View arrange(const View& view, const AxisOrder& order);
  // The same, but for a step that reads nothing past the end, so they need not be in the arena.
  View dense(const View& view, const AxisOrder& order);
  // The same values, as nearly as `encoding` holds them; converted if need be.
  View convert(const View& view, const Encoding& encoding);
  // The same values under another shape; copied if strides cannot express that.
  View reshape(const View& view, const Shape& shape);
  // For a result that could have any layout: row-major if it leaves the engine, else `usual`.
  AxisOrder result_order(const AxisOrder& usual) const;
  // The node that alone reads the result, or null.
  const graph::Node* only_reader() const;
  // If the result goes only to a QuantizeLinear node, perhaps through a Relu or a Clip, that node's
  // encoding; otherwise float. A step that writes this encoding makes the node unnecessary.
  Encoding result_encoding() const;

  // Adds a step that does the node's work, and returns its output.
  View emit(Step step);
  // Counts the node as part of the step that wrote `view`, if there is one.
  void join_producer(const View& view);
  // It does nothing if the node leaves that output out.
  void set_result(View view, size_t output = 0);
  void set_result(InputSignature integers);

 private:
  struct Value {
    std::optional<View> view;
    std::optional<InputSignature> integers;
    // Nodes that only changed the view. They count as part of the next step that reads it.
    std::vector<graph::NodeId> free_nodes;
  };

  struct BufferUse {
    std::optional<size_t> writer;  // A step.
    bool must_stay = false;        // A step that reads it needs it in the arena.
  };

  Value& value_of(graph::TensorId id);
  View add_buffer(Buffer buffer, const Shape& shape, const AxisOrder& order,
                  const Encoding& encoding);
  void add_step(Step step);
  void emit_copy(const View& from, const View& to);
  View copy_once(const View& view, const AxisOrder& order, const Encoding& encoding);
  void place_output(size_t index);

  const graph::Graph& graph_;
  DeviceKind device_;
  std::vector<std::vector<graph::NodeId>> readers_;  // By tensor.
  Program program_;
  std::vector<Value> values_;  // By tensor.
  std::vector<bool> leaves_;   // By tensor: whether it is an output of the graph.
  std::vector<BufferUse> uses_;
  // The copies made so far, so that none is repeated. The key is their source's buffer and offset.
  std::multimap<std::pair<BufferId, int64_t>, std::pair<View, View>> copies_;
  graph::NodeId node_ = graph::no_node;
  std::vector<graph::NodeId> free_nodes_;  // Those behind this node's inputs that no step has yet.
  bool node_has_step_ = false;
};

}  // namespace layerprof::engine
