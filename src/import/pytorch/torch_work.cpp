#include "import/pytorch/torch_work.h"

#include <algorithm>
#include <cmath>

#include "graph/graph.h"
#include "import/pytorch/torch_formulas.h"
#include "platform/text.h"

namespace layerprof::import {
namespace {

using Operands = TorchOperands;
using Count = TorchCount;
using Formula = TorchFormula;

constexpr std::string_view own_library = "aten::";

Formula elementwise(double operations) {
  return [operations](Operands& operands) -> Count {
    const double outputs = operands.broadcast_elements();
    return {operations * outputs, operands.all_bytes() + outputs * operands.widest_element_bytes()};
  };
}

// Each element of the result is a boolean, of one byte.
Count comparison(Operands& operands) {
  return {operands.broadcast_elements(), operands.all_bytes() + operands.broadcast_elements()};
}

// The result is as large as the first argument, and the others are not broadcast against it.
Formula like_first(double operations) {
  return [operations](Operands& operands) -> Count {
    return {operations * operands.elements(0), operands.all_bytes() + operands.bytes(0)};
  };
}

Count reduction(Operands& operands) { return {operands.elements(0), operands.bytes(0)}; }

// max and min reduce one tensor, or compare two.
Count extreme(Operands& operands) {
  return operands.rank(1) > 0 ? elementwise(1)(operands) : reduction(operands);
}

// The number of weights in one filter of a convolution.
double filter_size(Operands& operands, size_t weight) {
  return operands.elements(weight) / std::max(operands.extent(weight, 0), 1.0);
}

// The positions of a convolution's arguments. Each library has its own order.
struct ConvolutionPlaces {
  size_t input;
  size_t weight;
  size_t stride;
  size_t padding;
  size_t dilation;
};

Count convolve(Operands& operands, ConvolutionPlaces at) {
  const int axes = operands.rank(at.weight) - 2;
  double outputs = operands.elements(at.input) / operands.extent(at.input, -axes - 1);
  outputs *= operands.extent(at.weight, 0);
  for (int axis = 0; axis < axes; ++axis) {
    const double length = operands.extent(at.input, axis - axes);
    outputs /= length;
    outputs *=
        count_windows(length, operands.extent(at.weight, axis + 2), operands.value(at.stride, axis),
                      operands.value(at.padding, axis), operands.value(at.dilation, axis));
  }
  return {2 * outputs * filter_size(operands, at.weight),
          operands.all_bytes() + outputs * operands.element_bytes(), operands.bytes(at.weight)};
}

Count convolution(Operands& operands) {
  if (operands.value(6) == 0) return convolve(operands, {0, 1, 3, 4, 5});
  double outputs = operands.extent(0, 0) * operands.extent(1, 1) * operands.value(8);
  for (int axis = 0; axis + 2 < operands.rank(1); ++axis) {
    outputs *= (operands.extent(0, axis + 2) - 1) * operands.value(3, axis) -
               2 * operands.value(4, axis) + operands.value(7, axis) +
               operands.value(5, axis) * (operands.extent(1, axis + 2) - 1) + 1;
  }
  return {2 * operands.elements(0) * filter_size(operands, 1),
          operands.all_bytes() + outputs * operands.element_bytes()};
}

// One overload takes an extra tensor to add. It comes before the weight, or first if in place.
Formula fused_convolution(size_t input) {
  return [input](Operands& operands) {
    const size_t weight = operands.rank(2) > 1 ? 2 : 1;
    return convolve(operands, {input, weight, weight + 3, weight + 2, weight + 4});
  };
}

// One overload takes an extra tensor to add, before the bias.
Count integer_convolution(Operands& operands) {
  const size_t stride = operands.rank(6) > 1 ? 8 : 7;
  return convolve(operands, {0, 3, stride, stride + 1, stride + 2});
}

// The input's gradient and the weight's gradient each cost as much as the forward convolution.
Count convolution_backward(Operands& operands) {
  const double product = 2 * operands.elements(operands.value(7) == 0 ? 0 : 1);
  const double of_input = operands.value(10, 0);
  const double of_weight = operands.value(10, 1);
  return {(of_input + of_weight) * product * filter_size(operands, 2),
          operands.all_bytes() + of_input * operands.bytes(1) + of_weight * operands.bytes(2)};
}

// The offsets have the output's height and width.
Formula deformable_convolution(size_t input, double products) {
  return [=](Operands& operands) -> Count {
    const size_t weight = input + 1;
    const size_t offsets = input + 2;
    const double outputs =
        operands.elements(offsets) / operands.extent(offsets, 1) * operands.extent(weight, 0);
    return {products * 2 * outputs * filter_size(operands, weight),
            operands.all_bytes() + outputs * operands.element_bytes()};
  };
}

Formula matrix_product(size_t left) {
  return [left](Operands& operands) -> Count {
    const double columns = operands.rank(left + 1) > 1 ? operands.extent(left + 1, -1) : 1;
    const double products = operands.elements(left) * columns;
    const double outputs = products / operands.extent(left, -1);
    // A batch of matrices is taken for activations, as in attention, and a single one for weights.
    return {2 * products, operands.all_bytes(left + 2) + outputs * operands.element_bytes(),
            operands.rank(left + 1) == 2 ? operands.bytes(left + 1) : 0};
  };
}

// The weights are packed. The number of outputs is read from an axis of their scales.
Formula packed_product(size_t scales, int output_axis) {
  return [=](Operands& operands) -> Count {
    const double products = operands.elements(0) * operands.extent(scales, output_axis);
    const double outputs = products / operands.extent(0, -1);
    return {2 * products, operands.all_bytes() + outputs * operands.element_bytes(),
            operands.bytes(1) + operands.bytes(scales)};
  };
}

// Each row goes through the matrix of one expert. The rows are taken to choose at random.
Count grouped_product(Operands& operands) {
  if (operands.rank(0) != 2 || operands.rank(1) != 3) return {operands.invalidate()};
  const double rows = operands.extent(0, 0);
  const double weight_bytes =
      operands.bytes(1) * (1 - std::pow(1 - 1 / operands.extent(1, 0), rows));
  const double output_bytes = rows * operands.extent(1, -1) * operands.element_bytes();
  return {2 * operands.elements(0) * operands.extent(1, -1),
          operands.bytes(0) + weight_bytes + output_bytes, weight_bytes};
}

Formula linear(size_t weight) {
  return [weight](Operands& operands) -> Count {
    const double products = operands.elements(0) * operands.extent(weight, 0);
    const double outputs = products / operands.extent(0, -1);
    return {2 * products,
            operands.bytes(0) + operands.bytes(weight) + outputs * operands.element_bytes(),
            operands.bytes(weight)};
  };
}

// Queries times keys, then scores times values. Backward does three and two of them.
Formula attention(size_t query, double key_products, double value_products) {
  return [=](Operands& operands) -> Count {
    const double queries = operands.elements(query);
    const double outputs = queries / operands.extent(query, -1) * operands.extent(query + 2, -1);
    const double keys = operands.extent(query + 1, -2);
    return {2 * keys * (key_products * queries + value_products * outputs),
            operands.all_bytes(query + 3) + outputs * operands.element_bytes()};
  };
}

// Every step of every sequence is multiplied by every matrix. States have three axes, biases one.
Count recurrence(Operands& operands) {
  double weights = 0;
  for (size_t place = 1; place < operands.size(); ++place) {
    for (const profile::Shape& shape : operands.tensors(place)) {
      if (shape.size() == 2) weights += graph::element_count(shape);
    }
  }
  if (weights == 0) operands.invalidate();
  return {2 * operands.elements(0) / operands.extent(0, -1) * weights, operands.all_bytes()};
}

Formula pooling(int axes, bool is_dilated) {
  return [=](Operands& operands) -> Count {
    const size_t stride = operands.values(2).empty() ? 1 : 2;
    double outputs = operands.elements(0);
    double window = 1;
    for (int axis = 0; axis < axes; ++axis) {
      const double length = operands.extent(0, axis - axes);
      window *= operands.value(1, axis);
      outputs /= length;
      outputs *= count_windows(length, operands.value(1, axis), operands.value(stride, axis),
                               operands.value(3, axis), is_dilated ? operands.value(4, axis) : 1,
                               operands.value(is_dilated ? 5 : 4) != 0);
    }
    return {outputs * window, operands.bytes(0) + outputs * operands.element_bytes()};
  };
}

// Its arguments give the output's size or, in the last one, scale factors.
Formula resize(double operations) {
  return [operations](Operands& operands) -> Count {
    double outputs = operands.extent(0, 0) * operands.extent(0, 1);
    for (int axis = 0; axis + 2 < operands.rank(0); ++axis) {
      outputs *=
          operands.values(1).empty()
              ? std::floor(operands.extent(0, axis + 2) * operands.value(operands.size() - 1, axis))
              : operands.value(1, axis);
    }
    return {operations * outputs, operands.bytes(0) + outputs * operands.element_bytes()};
  };
}

// Each element of the input's gradient is added to about once. The input itself is not read.
Count unpool(Operands& operands) {
  return {operands.elements(1), operands.bytes(0) + operands.bytes(1)};
}

// Its arguments are the output's gradient, the output's size and the input's shape.
Formula resize_backward(double operations) {
  return [operations](Operands& operands) -> Count {
    double inputs = 1;
    for (int axis = 0; axis < operands.rank(0); ++axis) inputs *= operands.value(2, axis);
    return {operations * operands.elements(0),
            operands.bytes(0) + inputs * operands.element_bytes()};
  };
}

TorchFormulas make_formulas() {
  TorchFormulas formulas;
  add_movement_formulas(formulas);
  formulas.add("convolution _convolution", convolution);
  formulas.add("mkldnn::_convolution_pointwise", fused_convolution(0));
  formulas.add("mkldnn::_convolution_pointwise_", fused_convolution(1));
  formulas.add("onednn::qconv_pointwise onednn::qconv2d_pointwise", integer_convolution);
  formulas.add("convolution_backward", convolution_backward);
  formulas.add("torchvision::deform_conv2d", deformable_convolution(0, 1));
  formulas.add("torchvision::_deform_conv2d_backward", deformable_convolution(1, 2));
  formulas.add("mm bmm mv dot _int_mm _scaled_mm", matrix_product(0));
  formulas.add("addmm baddbmm addmv _addmm_activation", matrix_product(1));
  formulas.add("_weight_int8pack_mm", packed_product(2, 0));
  formulas.add("_weight_int4pack_mm _weight_int4pack_mm_for_cpu", packed_product(3, 1));
  formulas.add("_grouped_mm", grouped_product);
  formulas.add("mkldnn_linear", linear(1));
  formulas.add("mkl::_mkl_linear", linear(2));
  formulas.add(
      "scaled_dot_product_attention _scaled_dot_product_flash_attention "
      "_scaled_dot_product_flash_attention_for_cpu _scaled_dot_product_efficient_attention "
      "_scaled_dot_product_cudnn_attention",
      attention(0, 1, 1));
  formulas.add(
      "_scaled_dot_product_flash_attention_backward _scaled_dot_product_cudnn_attention_backward "
      "_scaled_dot_product_flash_attention_for_cpu_backward "
      "_scaled_dot_product_efficient_attention_backward",
      attention(1, 3, 2));
  formulas.add("lstm gru rnn_tanh rnn_relu", recurrence);
  formulas.add("max_pool1d", pooling(1, true));
  formulas.add("max_pool2d max_pool2d_with_indices quantized::max_pool2d", pooling(2, true));
  formulas.add("max_pool3d max_pool3d_with_indices", pooling(3, true));
  formulas.add("avg_pool2d", pooling(2, false));
  formulas.add("avg_pool3d", pooling(3, false));
  formulas.add(
      "upsample_nearest1d upsample_nearest2d upsample_nearest3d _upsample_nearest_exact1d "
      "_upsample_nearest_exact2d _upsample_nearest_exact3d",
      resize(0));
  formulas.add("upsample_linear1d upsample_bilinear2d", resize(8));
  formulas.add("upsample_bicubic2d", resize(32));
  formulas.add(
      "max_pool2d_with_indices_backward avg_pool2d_backward _adaptive_avg_pool2d_backward "
      "reflection_pad1d_backward reflection_pad2d_backward replication_pad1d_backward "
      "replication_pad2d_backward",
      unpool);
  formulas.add("upsample_nearest2d_backward", resize_backward(1));
  formulas.add("upsample_bilinear2d_backward", resize_backward(8));
  formulas.add(
      "adaptive_avg_pool2d adaptive_avg_pool3d adaptive_max_pool2d sum mean prod amax amin argmax "
      "argmin var std norm linalg_vector_norm logsumexp any all",
      reduction);
  formulas.add(
      "add sub rsub mul div pow remainder neg abs sign sqrt rsqrt reciprocal exp log erf sin cos "
      "tanh floor ceil round minimum maximum clamp clamp_min clamp_max relu relu6 leaky_relu "
      "hardtanh elu gelu silu mish sigmoid hardsigmoid hardswish softplus "
      "bitwise_and bitwise_or bitwise_not threshold_backward "
      "leaky_relu_backward hardtanh_backward hardswish_backward hardsigmoid_backward elu_backward "
      "gelu_backward silu_backward sigmoid_backward tanh_backward quantized::add "
      "quantized::add_relu",
      elementwise(1));
  formulas.add("eq ne lt le gt ge logical_and logical_or logical_not", comparison);
  formulas.add("max min", extreme);
  formulas.add("addcmul addcdiv lerp", elementwise(2));
  formulas.add("where masked_fill", elementwise(0));
  formulas.add("prelu cumsum native_dropout", like_first(1));
  formulas.add("batch_norm native_batch_norm", like_first(2));
  formulas.add(
      "softmax _softmax log_softmax _log_softmax layer_norm native_layer_norm rms_norm group_norm "
      "native_group_norm instance_norm native_batch_norm_backward cudnn_batch_norm_backward "
      "native_layer_norm_backward native_group_norm_backward _softmax_backward_data "
      "_log_softmax_backward_data",
      like_first(5));
  formulas.add("clone pixel_shuffle pixel_unshuffle channel_shuffle flip roll tril triu",
               like_first(0));
  return formulas;
}

std::optional<double> if_known(double figure) {
  return std::isfinite(figure) && figure >= 0 ? std::optional(figure) : std::nullopt;
}

}  // namespace

profile::Work count_torch_work(std::string_view name, const TorchArguments& arguments) {
  if (arguments.shapes.empty() || arguments.is_sparse) return {};
  static const auto formulas = make_formulas();
  if (!contains(name, "::")) return {};
  if (name.starts_with(own_library)) name.remove_prefix(own_library.size());
  if (name.ends_with('_') && !formulas.by_name.contains(name)) name.remove_suffix(1);  // In place.
  const auto formula = formulas.by_name.find(name);
  if (formula == formulas.by_name.end()) return {};

  Operands operands(arguments);
  const Count count = formula->second(operands);
  if (operands.is_invalid()) return {};
  return {if_known(count.flops), if_known(count.bytes), if_known(count.streamed_bytes).value_or(0)};
}

bool has_integer_arithmetic(std::string_view name) {
  return name.starts_with("onednn::q") || name.starts_with("quantized::") ||
         name == "aten::_int_mm";
}

bool work_depends_on_values(std::string_view name) {
  constexpr std::string_view parts[] = {
      "convolution", "qconv",  "pool", "upsample", "_pad",    "index_",
      "repeat",      "im2col", "topk", "::cat",    "::stack", "embedding_dense_backward"};
  return std::ranges::any_of(parts, [name](std::string_view part) { return contains(name, part); });
}

}  // namespace layerprof::import
