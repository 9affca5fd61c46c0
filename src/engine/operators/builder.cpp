#include "engine/operators/builder.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "engine/operators/operators.h"
#include "platform/error.h"

namespace layerprof::engine {
namespace {

template <typename Element>
std::vector<Element> copy_elements(const graph::Tensor& tensor) {
  std::vector<Element> elements(tensor.data.size() / sizeof(Element));
  if (!elements.empty()) std::memcpy(elements.data(), tensor.data.data(), tensor.data.size());
  return elements;
}

}  // namespace

Builder::Builder(const graph::Graph& graph, const std::vector<InputSignature>& inputs)
    : graph_(graph), values_(graph.tensors.size()) {
  for (int64_t index = 0; index < std::ssize(inputs); ++index) {
    const graph::TensorId id = graph.inputs[index];
    const Shape& shape = inputs[index].shape;
    if (graph.tensors[id].type == graph::ElementType::int64) {
      values_[id].integers = inputs[index];
    } else {
      values_[id].view = add_buffer({.storage = Buffer::Storage::input, .place = index}, shape,
                                    row_major(shape.size()));
    }
  }
}

void Builder::begin_node(graph::NodeId id) {
  node_ = id;
  node_has_step_ = false;
  free_nodes_.clear();
}

// Constants become values only when asked for, so that a convolution's weights are not copied.
Builder::Value& Builder::value_of(graph::TensorId id) {
  Value& value = values_[id];
  const graph::Tensor& tensor = graph_.tensors[id];
  if (!tensor.is_constant || value.view || value.integers) return value;
  if (tensor.type == graph::ElementType::int64) {
    value.integers = {*tensor.shape, copy_elements<int64_t>(tensor)};
  } else {
    value.view = constant(copy_elements<float>(tensor), *tensor.shape);
  }
  return value;
}

View Builder::input(size_t index) {
  Value& value = value_of(graph_.nodes[node_].inputs.at(index));
  free_nodes_.insert(free_nodes_.end(), value.free_nodes.begin(), value.free_nodes.end());
  value.free_nodes.clear();
  return value.view.value();
}

const Shape& Builder::input_shape(size_t index) {
  return value_of(graph_.nodes[node_].inputs.at(index)).view.value().shape;
}

const InputSignature& Builder::integers(size_t index) {
  return value_of(graph_.nodes[node_].inputs.at(index)).integers.value();
}

View Builder::add_buffer(Buffer buffer, const Shape& shape, const AxisOrder& order) {
  constexpr double most_elements = 1e12;
  if (!graph::is_concrete(shape) || graph::element_count(shape) > most_elements) {
    throw Error(fmt::format("no tensor can have the shape {}", graph::format_shape(shape)));
  }
  buffer.elements = count_elements(shape);
  program_.buffers.push_back(std::move(buffer));
  return {static_cast<BufferId>(program_.buffers.size() - 1), 0, shape,
          dense_strides(shape, order)};
}

View Builder::constant(std::vector<float> values, const Shape& shape) {
  return add_buffer({.storage = Buffer::Storage::constant, .values = std::move(values)}, shape,
                    row_major(shape.size()));
}

View Builder::allocate(const Shape& shape, const AxisOrder& order) {
  return add_buffer({}, shape, order);
}

void Builder::emit_copy(const View& from, const View& to) {
  program_.steps.push_back(
      {.work = Copy{{to}},
       .inputs = {from},
       .output = to,
       .op = free_nodes_.empty() ? "Reorder" : graph_.nodes[free_nodes_.back()].op,
       .sources = std::exchange(free_nodes_, {})});
}

View Builder::arrange(const View& view, const AxisOrder& order) {
  if (is_dense(view, order) && program_.buffers[view.buffer].storage == Buffer::Storage::arena) {
    return view;
  }
  for (const auto& [from, to] : arranged_) {
    if (from == view && is_dense(to, order)) return to;
  }
  View copy = allocate(view.shape, order);
  emit_copy(view, copy);
  arranged_.emplace_back(view, copy);
  return copy;
}

View Builder::reshape(const View& view, const Shape& shape) {
  if (std::optional<View> result = reshaped(view, shape)) return *result;
  // The copy goes straight to the layout that will be wanted next, if that can be written in terms
  // of the old shape. A row-major one always can.
  View result = allocate(shape, result_order(channels_last(shape.size())));
  if (!reshaped(result, view.shape)) result.strides = dense_strides(shape, row_major(shape.size()));
  return emit({.work = Copy{{*reshaped(result, view.shape)}}, .inputs = {view}, .output = result});
}

AxisOrder Builder::result_order(const AxisOrder& usual) const {
  const bool leaves = std::ranges::count(graph_.outputs, graph_.nodes[node_].outputs[0]) > 0;
  return leaves ? row_major(usual.size()) : usual;
}

View Builder::emit(Step step) {
  step.op = graph_.nodes[node_].op;
  step.sources = std::exchange(free_nodes_, {});
  step.sources.push_back(node_);
  node_has_step_ = true;
  program_.steps.push_back(std::move(step));
  return program_.steps.back().output;
}

void Builder::set_result(View view) {
  Value& value = values_[graph_.nodes[node_].outputs[0]];
  value.view = std::move(view);
  if (!node_has_step_) free_nodes_.push_back(node_);
  value.free_nodes = std::exchange(free_nodes_, {});
}

void Builder::set_result(InputSignature integers) {
  values_[graph_.nodes[node_].outputs[0]].integers = std::move(integers);
}

void Builder::place_output(size_t index) {
  Value& value = value_of(graph_.outputs[index]);
  if (value.integers) {
    program_.outputs.push_back({value.integers->shape, value.integers->integers});
    return;
  }
  const View view = value.view.value();
  const AxisOrder order = row_major(view.shape.size());
  program_.outputs.push_back({view.shape});

  // The step that computes it can write to the caller's memory, unless another step reads it there:
  // kernels may read past the end of their inputs.
  const auto reads = [&](const Step& step) {
    return std::ranges::count(step.inputs, view.buffer, &View::buffer) > 0;
  };
  BufferId home = view.buffer;
  if (!is_dense(view, order) || program_.buffers[home].storage != Buffer::Storage::arena ||
      std::ranges::any_of(program_.steps, reads)) {
    const View copy = allocate(view.shape, order);
    free_nodes_ = std::exchange(value.free_nodes, {});
    emit_copy(view, copy);
    home = copy.buffer;
  }
  program_.buffers[home].storage = Buffer::Storage::output;
  program_.buffers[home].place = static_cast<int64_t>(index);
}

Program Builder::finish() {
  for (size_t index = 0; index < graph_.outputs.size(); ++index) place_output(index);
  return std::move(program_);
}

Program lower(const graph::Graph& graph, const std::vector<InputSignature>& inputs) {
  Builder builder(graph, inputs);
  for (graph::NodeId id = 0; id < graph.node_count(); ++id) {
    const graph::Node& node = graph.nodes[id];
    try {
      const Operator* const found = find_operator(graph, node);
      if (found == nullptr) throw Error("the engine has no such operator");
      builder.begin_node(id);
      found->lower(builder, node);
    } catch (const Error& error) {
      throw Error(fmt::format("{} node '{}': {}", node.op, node.name, error.what()));
    }
  }
  return builder.finish();
}

}  // namespace layerprof::engine
