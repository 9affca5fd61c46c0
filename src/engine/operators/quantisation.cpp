#include "engine/operators/quantisation.h"

#include <algorithm>
#include <cassert>
#include <cmath>
#include <cstring>

#include "engine/operators/operators.h"

namespace layerprof::engine {
namespace {

using graph::ElementType;
using graph::Graph;
using graph::Node;
using graph::Tensor;

constexpr size_t scale_input = 1;
constexpr size_t zero_input = 2;

bool is_quantised(ElementType type) { return is_used_as(type, ElementUse::quantised); }

const Tensor& tensor_at(const Graph& graph, const Node& node, size_t input) {
  return graph.tensors[node.input(input)];
}

// Of a constant of bytes or of int32.
int32_t integer_at(const Tensor& tensor, int64_t index) {
  const ElementTraits& type = traits_of(tensor.type);
  if (type.use == ElementUse::sum) {
    int32_t value = 0;
    std::memcpy(&value, &tensor.data[index * sizeof value], sizeof value);
    return value;
  }
  const auto byte = static_cast<uint8_t>(tensor.data[index]);
  return (byte ^ type.shift()) - type.shift();
}

// The scales and zero points of a QuantizeLinear or DequantizeLinear node: one of each, or one for
// each index along an axis.
class Parameters {
 public:
  Parameters(const Graph& graph, const Node& node)
      : scales_(constant_floats(graph, node, scale_input)),
        zeros_(node.input(zero_input) != graph::no_tensor ? &tensor_at(graph, node, zero_input)
                                                          : nullptr) {}

  float scale(int64_t index) const { return scales_[scales_.size() > 1 ? index : 0]; }

  int32_t zero(int64_t index) const {
    return zeros_ != nullptr ? integer_at(*zeros_, scales_.size() > 1 ? index : 0) : 0;
  }

 private:
  std::span<const float> scales_;
  const Tensor* zeros_;
};

// How many scales the node has, if they and its zero points, of `type`, are constants; else 0.
int64_t count_scales(const Graph& graph, const Node& node, ElementType type) {
  const auto count = [&](size_t input, ElementType wanted) -> int64_t {
    const Tensor& tensor = tensor_at(graph, node, input);
    const bool suits = tensor.is_constant && tensor.type == wanted && tensor.has_concrete_shape() &&
                       tensor.shape->size() <= 1;
    return suits ? count_elements(*tensor.shape) : 0;
  };
  if (node.input(0) == graph::no_tensor || node.input(scale_input) == graph::no_tensor ||
      node.attribute<int64_t>("block_size", 0) != 0 ||
      node.attribute<int64_t>("precision", 0) > static_cast<int64_t>(ElementType::float32)) {
    return 0;
  }
  const int64_t scales = count(scale_input, ElementType::float32);
  return node.input(zero_input) == graph::no_tensor || count(zero_input, type) == scales ? scales
                                                                                         : 0;
}

// Activations have one scale. It must be positive, for bytes to be in the order of their values.
bool suits_activation(const Graph& graph, const Node& node, ElementType type) {
  if (!is_quantised(type) || count_scales(graph, node, type) != 1) return false;
  const float scale = Parameters(graph, node).scale(0);
  return scale > 0 && std::isnormal(scale);
}

int64_t scale_axis(const Node& node, const Shape& shape) {
  const auto axis = node.attribute<int64_t>("axis", 1);
  return axis < 0 ? axis + std::ssize(shape) : axis;
}

bool accepts_quantise(const Graph& graph, const Node& node) {
  return tensor_at(graph, node, 0).type == ElementType::float32 &&
         suits_activation(graph, node, graph.tensors[node.outputs[0]].type);
}

bool accepts_dequantise(const Graph& graph, const Node& node) {
  const Tensor& source = tensor_at(graph, node, 0);
  if (!source.is_constant) return suits_activation(graph, node, source.type);
  if ((!is_quantised(source.type) && !is_used_as(source.type, ElementUse::sum)) ||
      !source.has_concrete_shape()) {
    return false;
  }
  const Shape& shape = *source.shape;
  const int64_t scales = count_scales(graph, node, source.type);
  const int64_t axis = scale_axis(node, shape);
  return scales == 1 ||
         (scales > 1 && axis >= 0 && axis < std::ssize(shape) && shape[axis] == scales);
}

std::vector<float> decode(const Graph& graph, const Node& node) {
  const Tensor& source = tensor_at(graph, node, 0);
  const Shape& shape = *source.shape;
  const Parameters parameters(graph, node);
  const int64_t count = count_scales(graph, node, source.type);
  assert(count > 0);  // Or the node would not have been claimed.
  const int64_t run =
      count > 1 ? dense_strides(shape, row_major(shape.size()))[scale_axis(node, shape)] : 1;
  std::vector<float> values(count_elements(shape));
  for (int64_t index = 0; index < std::ssize(values); ++index) {
    const int64_t channel = index / run % count;
    values[index] =
        static_cast<float>(int64_t{integer_at(source, index)} - parameters.zero(channel)) *
        parameters.scale(channel);
  }
  return values;
}

void lower_quantise(Builder& builder, const Node& node) {
  View bytes = builder.input(0);
  const Encoding encoding = encoding_of(builder.graph(), node);
  if (bytes.encoding == encoding) {
    builder.join_producer(bytes);
  } else {
    const AxisOrder order = memory_order(bytes);
    if (!is_dense(bytes, order)) bytes = builder.arrange(bytes, order);
    bytes = builder.emit({.work = Elementwise{},
                          .inputs = {bytes},
                          .output = builder.allocate(bytes.shape, order, encoding)});
  }
  bytes.encoding = inner_encoding(builder.graph().tensors[node.outputs[0]].type);
  builder.set_result(bytes);
}

void lower_dequantise(Builder& builder, const Node& node) {
  if (tensor_at(builder.graph(), node, 0).is_constant)
    return;  // The node that reads it handles it.
  View bytes = builder.input(0);
  bytes.encoding = encoding_of(builder.graph(), node);
  builder.set_result(bytes);
}

// A bias is added to the exact integer sum if it has the sum's scale, which quantisers give it.
void read_bias(const Graph& graph, const Node& node, Convolve& work) {
  constexpr size_t bias_input = 2;
  IntegerTerms& terms = work.weights.integer;
  terms.bias.assign(terms.scales.size(), 0);
  const auto beta = node.attribute<float>("beta", 1);
  const Node* const decoder = dequantiser_of(graph, node, bias_input);
  const std::span<const float> floats = constant_floats(graph, node, bias_input);
  work.bias.assign(floats.begin(), floats.end());
  if (decoder != nullptr) work.bias = decode(graph, *decoder);
  for (float& value : work.bias) value *= beta;
  if (decoder == nullptr) return;

  const Parameters parameters(graph, *decoder);
  for (int64_t channel = 0; channel < std::ssize(terms.scales); ++channel) {
    constexpr float tolerance = 1e-6F;  // The quantiser may have multiplied in double precision.
    const float unit = terms.scales[channel];
    if (parameters.zero(channel) == 0 &&
        std::abs(beta * parameters.scale(channel) - unit) <= tolerance * std::abs(unit)) {
      terms.bias[channel] = integer_at(tensor_at(graph, *decoder, 0), channel);
      work.bias[channel] = 0;
    }
  }
}

constexpr Operator quantisation_table[] = {
    {"QuantizeLinear", 1, accepts_quantise, lower_quantise},
    {"DequantizeLinear", 1, accepts_dequantise, lower_dequantise},
};

}  // namespace

std::span<const Operator> quantisation_operators() { return quantisation_table; }

bool quantises(const Node& node) { return node.op == "QuantizeLinear" && node.domain.empty(); }

bool dequantises(const Node& node) { return node.op == "DequantizeLinear" && node.domain.empty(); }

const Node* dequantiser_of(const Graph& graph, const Node& node, size_t input) {
  if (node.input(input) == graph::no_tensor) return nullptr;
  const Tensor& tensor = tensor_at(graph, node, input);
  if (tensor.producer == graph::no_node || tensor.type != ElementType::float32) return nullptr;
  const Node& producer = graph.nodes[tensor.producer];
  const bool can_run = dequantises(producer) && !producer.has_opaque_data &&
                       producer.input(0) != graph::no_tensor && accepts_dequantise(graph, producer);
  return can_run ? &producer : nullptr;
}

Encoding inner_encoding(ElementType type) {
  const ElementTraits& traits = traits_of(type);
  return {traits.held_as, 1, traits.shift()};
}

Encoding encoding_of(const Graph& graph, const Node& node) {
  const Parameters parameters(graph, node);
  Encoding encoding =
      inner_encoding(graph.tensors[quantises(node) ? node.outputs[0] : node.inputs[0]].type);
  encoding.scale = parameters.scale(0);
  encoding.zero += parameters.zero(0);
  return encoding;
}

bool is_integer_product(const Graph& graph, const Node& node) {
  if (node.op != "Conv" && node.op != "Gemm" && node.op != "MatMul") return false;
  const Node* const decoder = dequantiser_of(graph, node, 1);
  if (decoder == nullptr || dequantiser_of(graph, node, 0) == nullptr ||
      constant_shape(graph, node, 0) != nullptr) {
    return false;
  }
  const Tensor& weights = tensor_at(graph, *decoder, 0);
  const int64_t output_axis =
      node.op != "Conv" && node.attribute<int64_t>("transB", 0) == 0 ? 1 : 0;
  if (!weights.is_constant || (node.op != "Conv" && weights.shape->size() != 2)) return false;
  const Shape* const bias = constant_shape(graph, node, 2);
  return is_quantised(weights.type) &&
         (count_scales(graph, *decoder, weights.type) == 1 ||
          scale_axis(*decoder, *weights.shape) == output_axis) &&
         (node.input(2) == graph::no_tensor ||
          (bias != nullptr && *bias == Shape{(*weights.shape)[output_axis]}));
}

void read_integer_weights(const Graph& graph, const Node& node, Convolve& work) {
  const Encoding input = encoding_of(graph, *dequantiser_of(graph, node, 0));
  const Node& decoder = *dequantiser_of(graph, node, 1);
  const Tensor& weights = tensor_at(graph, decoder, 0);
  const Parameters parameters(graph, decoder);
  IntegerTerms& terms = work.weights.integer;
  work.weights.data = weights.data.data();
  work.weights.type = weights.type;
  terms.input_zero = input.zero;
  for (int64_t channel = 0; channel < work.shape.out_channels; ++channel) {
    terms.zeros.push_back(parameters.zero(channel));
    terms.scales.push_back(work.weights.scale * input.scale * parameters.scale(channel));
  }
  read_bias(graph, node, work);
}

void decode_constants(Graph& graph) {
  for (Tensor& tensor : graph.tensors) {
    if (!tensor.is_constant || tensor.type != ElementType::boolean) continue;
    const std::vector<float> values(tensor.data.begin(), tensor.data.end());
    tensor.data.assign(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float));
  }
  const std::vector<std::vector<graph::NodeId>> readers = graph::find_consumers(graph);
  for (const Node& node : graph.nodes) {
    if (!dequantises(node) || !tensor_at(graph, node, 0).is_constant) continue;
    const graph::TensorId result = node.outputs[0];
    const auto takes_bytes = [&](graph::NodeId id) {
      return is_integer_product(graph, graph.nodes[id]);
    };
    if (std::ranges::count(graph.outputs, result) == 0 &&
        std::ranges::all_of(readers[result], takes_bytes)) {
      continue;
    }
    const std::vector<float> values = decode(graph, node);
    Tensor& tensor = graph.tensors[result];
    tensor.is_constant = true;
    tensor.shape = tensor_at(graph, node, 0).shape;
    tensor.data.assign(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float));
  }
}

}  // namespace layerprof::engine
