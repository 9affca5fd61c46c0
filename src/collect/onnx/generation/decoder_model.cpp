#include "collect/onnx/generation/decoder_model.h"

#include <algorithm>
#include <functional>

#include "collect/onnx/generation/cache_sizes.h"
#include "collect/onnx/inputs/input_values.h"

namespace layerprof::collect {
namespace {

using graph::DecoderInput;
using graph::InputRole;
using graph::Shape;
using graph::Tensor;

// Gives the last axes that are open these sizes.
Shape fill_from_end(Shape shape, const Shape& sizes) {
  auto size = sizes.rbegin();
  for (auto axis = shape.rbegin(); axis != shape.rend() && size != sizes.rend(); ++axis, ++size) {
    if (*axis < 0) *axis = *size;
  }
  return shape;
}

// The value at an index of the input, or nothing if the role's values are no bookkeeping.
std::function<int64_t(size_t)> bookkeeping_of(InputRole role, const StepSizes& sizes) {
  const auto constant = [](int64_t value) { return [value](size_t) { return value; }; };
  switch (role) {
    case InputRole::mask:
    case InputRole::encoder_mask:
      return constant(1);
    case InputRole::positions:
      return [sizes](size_t index) {
        return sizes.past + static_cast<int64_t>(index) % std::max<int64_t>(sizes.tokens, 1);
      };
    case InputRole::token_types:
      return constant(0);
    case InputRole::past_length:
      return constant(sizes.past);
    case InputRole::total_length:
      return constant(sizes.past + sizes.tokens);
    case InputRole::last_position:
      return constant(sizes.past + sizes.tokens - 1);
    case InputRole::uses_cache:
      return constant(sizes.past > 0 ? 1 : 0);
    default:
      return {};
  }
}

}  // namespace

DecoderModel::DecoderModel(const Model& model, const ExportConfig& config, const Sizes& given)
    : model_(model),
      decoder_(graph::describe_decoder(model.graph(), config.aliases)),
      given_(given) {
  if (const graph::TensorId logits = graph::find_logits(model.graph(), config.aliases);
      logits != graph::no_tensor) {
    logits_name_ = model.graph().tensors[logits].name;
  }
  const Shapes trial = shapes_for({.past = 1, .encoder_length = 1});
  Shapes known = trial;
  std::erase_if(known, [](const auto& input) { return !graph::is_concrete(input.second); });
  if (known.size() == trial.size()) return;
  const graph::Graph inferred = model.infer_shapes(known);
  for (const DecoderInput& input : decoder_.inputs) {
    if (!is_carried(input.role)) continue;
    cache_shapes_[tensor(input).name] =
        complete_cache_shape(inferred, input, *tensor(input).shape, config);
  }
}

std::optional<int64_t> DecoderModel::most_positions() const {
  constexpr size_t cosines_of_attention = 7;
  const graph::Graph& graph = model_.graph();
  if (const DecoderInput* const positions = decoder_.find(InputRole::positions)) {
    if (const auto rows = count_indexed_rows(graph, positions->tensor)) return rows;
  }
  for (const graph::Node& node : graph.nodes) {
    if (node.op != "GroupQueryAttention" || node.input(cosines_of_attention) == graph::no_tensor) {
      continue;
    }
    const Tensor& table = graph.tensors[node.input(cosines_of_attention)];
    if (table.is_constant && table.shape->size() == 2) return table.shape->front();
  }
  return std::nullopt;
}

Shape DecoderModel::shape_of(const DecoderInput& input, const StepSizes& sizes) const {
  const Tensor& declared = tensor(input);
  const auto completed = cache_shapes_.find(declared.name);
  Shape shape = completed != cache_shapes_.end()
                    ? completed->second
                    : declared.shape.value_or(Shape(2, graph::unknown_size));
  if (is_carried(input.role)) {
    if (shape[input.batch_axis] < 0) shape[input.batch_axis] = sizes.batch;
    if (input.length_axis) {
      shape[*input.length_axis] =
          input.role == InputRole::cache ? sizes.past : sizes.encoder_length;
    }
  } else if (input.role == InputRole::embeddings || input.role == InputRole::encoder_states) {
    const int64_t length =
        input.role == InputRole::embeddings ? sizes.tokens : sizes.encoder_length;
    shape = fill_from_end(shape, {sizes.batch, length, graph::unknown_size});
  } else if (input.role == InputRole::mask) {
    const int64_t total = sizes.past + sizes.tokens;
    shape = fill_from_end(shape, shape.size() == 2 ? Shape{sizes.batch, total}
                                                   : Shape{sizes.batch, 1, sizes.tokens, total});
  } else if (input.role == InputRole::encoder_mask) {
    shape = fill_from_end(shape, {sizes.batch, sizes.encoder_length});
  } else if (input.role == InputRole::tokens || input.role == InputRole::positions ||
             input.role == InputRole::token_types) {
    shape = fill_from_end(shape, {sizes.batch, sizes.tokens});
  } else {
    const int64_t first = input.role == InputRole::last_position ? sizes.batch : 1;
    shape = fill_from_end(shape, shape.size() == 2 ? Shape{first, 1} : Shape{first});
  }
  for (size_t axis = 0; axis < std::min(shape.size(), declared.symbols.size()); ++axis) {
    const auto given = given_.find(dimension_name(declared, axis));
    if (shape[axis] < 0 && given != given_.end()) shape[axis] = given->second;
  }
  return shape;
}

Shapes DecoderModel::shapes_for(const StepSizes& sizes) const {
  Shapes shapes;
  for (const DecoderInput& input : decoder_.inputs) {
    if (input.role != InputRole::unknown) shapes[tensor(input).name] = shape_of(input, sizes);
  }
  return shapes;
}

Inputs DecoderModel::bookkeeping_for(const Shapes& shapes, const StepSizes& sizes) const {
  Inputs inputs;
  for (const DecoderInput& input : decoder_.inputs) {
    const Tensor& declared = tensor(input);
    const auto value_at = bookkeeping_of(input.role, sizes);
    if (!value_at || !is_numeric(declared.type) || !shapes.contains(declared.name)) continue;
    // Such a case is refused when its memory is checked, which comes later.
    constexpr double most_elements = 1 << 28;
    const Shape& shape = shapes.at(declared.name);
    if (!graph::is_concrete(shape) || graph::element_count(shape) > most_elements) continue;
    TensorData& data = inputs[declared.name] = TensorData::zeros(declared.type, shape);
    for (size_t index = 0, count = data.size(); index < count; ++index) {
      data.set(index, static_cast<long double>(value_at(index)));
    }
  }
  return inputs;
}

}  // namespace layerprof::collect
