#include "engine/operators/builder.h"

#include <fmt/format.h>

#include <algorithm>

#include "engine/operators/operators.h"
#include "engine/operators/quantisation.h"
#include "engine/rewrite/rewrite.h"
#include "platform/error.h"

namespace layerprof::engine {
namespace {

std::span<const float> floats_of(const graph::Tensor& tensor) {
  return {reinterpret_cast<const float*>(tensor.data.data()), tensor.data.size() / sizeof(float)};
}

bool may_read_past_the_end(const Step& step, const View& input) {
  return input.encoding.is_quantised() || std::holds_alternative<Convolve>(step.work) ||
         std::holds_alternative<Pool>(step.work) || std::holds_alternative<Resample>(step.work) ||
         std::holds_alternative<Sum>(step.work);
}

bool is_number(const Encoding& encoding) {
  return encoding.is_quantised() || encoding.traits().use == ElementUse::floating;
}

}  // namespace

Builder::Builder(const graph::Graph& graph, const std::vector<InputSignature>& inputs,
                 DeviceKind device)
    : graph_(graph),
      device_(device),
      readers_(graph::find_consumers(graph)),
      values_(graph.tensors.size()),
      leaves_(graph.tensors.size()) {
  program_.steps.reserve(graph.nodes.size());
  program_.buffers.reserve(graph.nodes.size());
  for (const graph::TensorId id : graph.outputs) leaves_[id] = true;
  for (int64_t index = 0; index < std::ssize(inputs); ++index) {
    const graph::TensorId id = graph.inputs[index];
    const graph::ElementType type = graph.tensors[id].type;
    const Shape& shape = program_.input_shapes.emplace_back(inputs[index].shape);
    if (holds_sizes(graph.tensors[id])) {
      values_[id].integers = inputs[index];
    } else {
      const View given = add_buffer({.storage = Buffer::Storage::input, .place = index}, shape,
                                    row_major(shape.size()), {type});
      values_[id].view =
          convert(given, traits_of(type).is_quantised() ? inner_encoding(type) : Encoding());
    }
  }
}

void Builder::begin_node(graph::NodeId id) {
  node_ = id;
  node_has_step_ = false;
  free_nodes_.clear();
}

// A constant gets a buffer only when it is asked for, so a convolution's weights have none.
Builder::Value& Builder::value_of(graph::TensorId id) {
  Value& value = values_[id];
  const graph::Tensor& tensor = graph_.tensors[id];
  if (!tensor.is_constant || value.view || value.integers) return value;
  if (holds_sizes(tensor)) {
    value.integers = {*tensor.shape, std::vector<int64_t>(count_elements(*tensor.shape))};
    for (size_t at = 0; at < value.integers->integers.size(); ++at) {
      value.integers->integers[at] = size_at(tensor.data.data(), tensor.type, at);
    }
  } else {
    value.view = add_buffer({.storage = Buffer::Storage::constant, .values = floats_of(tensor)},
                            *tensor.shape, row_major(tensor.shape->size()), {});
  }
  return value;
}

View Builder::input(size_t index) {
  Value& value = value_of(graph_.nodes[node_].inputs.at(index));
  free_nodes_.insert(free_nodes_.end(), value.free_nodes.begin(), value.free_nodes.end());
  value.free_nodes.clear();
  return value.view.value();
}

std::optional<View> Builder::optional_input(size_t index) {
  if (graph_.nodes[node_].input(index) == graph::no_tensor) return std::nullopt;
  return float_input(index);
}

const Shape& Builder::input_shape(size_t index) {
  return value_of(graph_.nodes[node_].inputs.at(index)).view.value().shape;
}

const InputSignature& Builder::integers(size_t index) {
  return value_of(graph_.nodes[node_].inputs.at(index)).integers.value();
}

View Builder::add_buffer(Buffer buffer, const Shape& shape, const AxisOrder& order,
                         const Encoding& encoding) {
  check_size(shape);
  buffer.bytes = count_elements(shape) * encoding.element_bytes();
  program_.buffers.push_back(std::move(buffer));
  uses_.emplace_back();
  return {static_cast<BufferId>(program_.buffers.size() - 1), 0, shape, dense_strides(shape, order),
          encoding};
}

View Builder::constant(std::vector<float> values, const Shape& shape) {
  const auto owned = std::make_shared<const std::vector<float>>(std::move(values));
  return add_buffer(
      {.storage = Buffer::Storage::constant, .values = *owned, .computed_values = owned}, shape,
      row_major(shape.size()), {});
}

View Builder::allocate(const Shape& shape, const AxisOrder& order, const Encoding& encoding) {
  return add_buffer({}, shape, order, encoding);
}

void Builder::add_step(Step step) {
  for (const View& input : step.inputs) {
    if (!is_for_cpu() || may_read_past_the_end(step, input)) uses_[input.buffer].must_stay = true;
  }
  uses_[step.output.buffer].writer = program_.steps.size();
  program_.steps.push_back(std::move(step));
}

void Builder::emit_copy(const View& from, const View& to) {
  Step step{.work = Copy{{to}},
            .inputs = {from},
            .output = to,
            .op = free_nodes_.empty() ? "Reorder" : graph_.nodes[free_nodes_.back()].op,
            .sources = std::exchange(free_nodes_, {})};
  if (from.encoding != to.encoding) step.work = Elementwise{};
  if (!is_number(from.encoding) || !is_number(to.encoding)) step.work = ConvertType{};
  add_step(std::move(step));
}

View Builder::copy_once(const View& view, const AxisOrder& order, const Encoding& encoding) {
  const std::pair source(view.buffer, view.offset);
  for (auto [made, end] = copies_.equal_range(source); made != end; ++made) {
    const auto& [from, to] = made->second;
    if (from == view && to.encoding == encoding && is_dense(to, order)) return to;
  }
  View copy = allocate(view.shape, order, encoding);
  emit_copy(view, copy);
  copies_.emplace(source, std::pair(view, copy));
  return copy;
}

bool Builder::is_in_arena(const View& view) const {
  return program_.buffers[view.buffer].storage == Buffer::Storage::arena;
}

View Builder::arrange(const View& view, const AxisOrder& order) {
  return is_dense(view, order) && is_in_arena(view) ? view : copy_once(view, order, view.encoding);
}

View Builder::dense(const View& view, const AxisOrder& order) {
  return is_dense(view, order) ? view : copy_once(view, order, view.encoding);
}

View Builder::convert(const View& view, const Encoding& encoding) {
  if (view.encoding == encoding) return view;
  const AxisOrder order = memory_order(view);
  return copy_once(is_dense(view, order) ? view : arrange(view, order), order, encoding);
}

View Builder::reshape(const View& view, const Shape& shape) {
  if (std::optional<View> result = reshaped(view, shape)) return *result;
  // The copy goes straight to the layout that will be wanted next, if that can be written in terms
  // of the old shape. A row-major one always can.
  const bool keeps_rows = is_for_cpu() && view.strides.back() == 1 && view.shape.back() > 1 &&
                          view.shape.back() == shape.back();
  const AxisOrder usual = keeps_rows ? row_major(shape.size()) : channels_last(shape.size());
  View result = allocate(shape, result_order(usual), view.encoding);
  if (!reshaped(result, view.shape)) result.strides = dense_strides(shape, row_major(shape.size()));
  return emit({.work = Copy{{*reshaped(result, view.shape)}}, .inputs = {view}, .output = result});
}

AxisOrder Builder::result_order(const AxisOrder& usual) const {
  return leaves_[graph_.nodes[node_].outputs[0]] ? row_major(usual.size()) : usual;
}

const graph::Node* Builder::only_reader() const {
  const graph::TensorId result = graph_.nodes[node_].outputs[0];
  if (leaves_[result] || readers_[result].size() != 1) return nullptr;
  return &graph_.nodes[readers_[result][0]];
}

Encoding Builder::result_encoding() const {
  graph::TensorId result = graph_.nodes[node_].outputs[0];
  while (!leaves_[result] && readers_[result].size() == 1) {
    const graph::Node& reader = graph_.nodes[readers_[result][0]];
    if (quantises(reader)) return encoding_of(graph_, reader);
    if (reader.op != "Relu" && reader.op != "Clip") break;
    result = reader.outputs[0];
  }
  return {};
}

View Builder::emit(Step step) {
  const graph::Node& node = graph_.nodes[node_];
  step.op = node.op;
  step.sources = std::exchange(free_nodes_, {});
  for (size_t index = 0; index < node.inputs.size(); ++index) {
    if (dequantiser_of(graph_, node, index) != nullptr && constant_shape(graph_, node, index)) {
      step.sources.push_back(graph_.tensors[node.inputs[index]].producer);
    }
  }
  if (!node_has_step_) {
    for (const int64_t part : parts_of(node))
      step.sources.push_back(static_cast<graph::NodeId>(part));
  }
  step.sources.push_back(node_);
  node_has_step_ = true;
  add_step(std::move(step));
  return program_.steps.back().output;
}

void Builder::join_producer(const View& view) {
  const std::optional<size_t> producer = uses_[view.buffer].writer;
  if (!producer) return;
  free_nodes_.push_back(node_);
  std::ranges::copy(std::exchange(free_nodes_, {}),
                    std::back_inserter(program_.steps[*producer].sources));
  node_has_step_ = true;
}

void Builder::set_result(View view, size_t output) {
  const std::vector<graph::TensorId>& outputs = graph_.nodes[node_].outputs;
  if (output >= outputs.size() || outputs[output] == graph::no_tensor) return;
  Value& value = values_[outputs[output]];
  value.view = std::move(view);
  if (!std::exchange(node_has_step_, true)) free_nodes_.push_back(node_);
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
  free_nodes_ = std::exchange(value.free_nodes, {});
  const Encoding encoding{graph_.tensors[graph_.outputs[index]].type};
  const AxisOrder order = row_major(value.view.value().shape.size());
  // Booleans are never rearranged, so that is done first. Each output gets a copy of its own.
  const bool is_mask = !is_number(encoding);
  View view = is_mask ? dense(*value.view, order) : convert(*value.view, encoding);
  if (is_mask) {
    const View floats = std::exchange(view, allocate(view.shape, order, encoding));
    emit_copy(floats, view);
  }
  program_.outputs.push_back({view.shape});

  // The step that computes it can write to the caller's memory, unless another step would read past
  // its end there.
  BufferId home = view.buffer;
  const int64_t bytes = count_elements(view.shape) * view.encoding.element_bytes();
  const bool is_whole = is_dense(view, order) && program_.buffers[home].bytes == bytes;
  if (!is_whole || !is_in_arena(view) || uses_[home].must_stay) {
    const View copy = allocate(view.shape, order, view.encoding);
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

Program lower(const graph::Graph& graph, const std::vector<InputSignature>& inputs,
              DeviceKind device) {
  Builder builder(graph, inputs, device);
  for (graph::NodeId id = 0; id < graph.node_count(); ++id) {
    const graph::Node& node = graph.nodes[id];
    if (is_part(node)) continue;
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
