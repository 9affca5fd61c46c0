#include "import/pytorch/torch_work.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <unordered_map>

#include "graph/graph.h"
#include "import/pytorch/torch_operands.h"
#include "platform/text.h"

namespace layerprof::import {
namespace {

using Operands = TorchOperands;

struct Count {
  double flops = 0;
  std::optional<double> elements;  // Read and written.
};

using Formula = std::function<Count(Operands&)>;

Formula elementwise(double operations) {
  return [operations](Operands& operands) -> Count {
    const double outputs = operands.broadcast_elements();
    return {operations * outputs, operands.all_elements() + outputs};
  };
}

// The result is as large as the first argument, and the others are not broadcast against it.
Formula like_first(double operations) {
  return [operations](Operands& operands) -> Count {
    return {operations * operands.elements(0), operands.all_elements() + operands.elements(0)};
  };
}

Count reduction(Operands& operands) { return {operands.elements(0), operands.elements(0)}; }

// What is overwritten is not read.
Count copy(Operands& operands) { return {0, operands.all_elements(2)}; }

Count look_up(Operands& operands) {
  return {0, operands.elements(1) * (1 + 2 * operands.extent(0, -1))};
}

double count_windows(double length, double window, double stride, double padding, double dilation,
                     bool rounds_up = false) {
  const double steps = (length + 2 * padding - dilation * (window - 1) - 1) / stride;
  return (rounds_up ? std::ceil(steps) : std::floor(steps)) + 1;
}

// The weights of one filter: all of a convolution's weight but its first axis.
double filter_size(Operands& operands, size_t weight) {
  return operands.elements(weight) / std::max(operands.extent(weight, 0), 1.0);
}

// The places of a convolution's arguments, which each library has in its own order.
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
  return {2 * outputs * filter_size(operands, at.weight), operands.all_elements() + outputs};
}

Count convolution(Operands& operands) {
  if (operands.value(6) == 0) return convolve(operands, {0, 1, 3, 4, 5});
  double outputs = operands.extent(0, 0) * operands.extent(1, 1) * operands.value(8);
  for (int axis = 0; axis + 2 < operands.rank(1); ++axis) {
    outputs *= (operands.extent(0, axis + 2) - 1) * operands.value(3, axis) -
               2 * operands.value(4, axis) + operands.value(7, axis) +
               operands.value(5, axis) * (operands.extent(1, axis + 2) - 1) + 1;
  }
  return {2 * operands.elements(0) * filter_size(operands, 1), operands.all_elements() + outputs};
}

// One form has a tensor to add before the weight; and if it adds in place, before the input.
Formula fused_convolution(size_t input) {
  return [input](Operands& operands) {
    const size_t weight = operands.rank(2) > 1 ? 2 : 1;
    return convolve(operands, {input, weight, weight + 3, weight + 2, weight + 4});
  };
}

// One form has a tensor to add before the bias.
Count integer_convolution(Operands& operands) {
  const size_t stride = operands.rank(6) > 1 ? 8 : 7;
  return convolve(operands, {0, 3, stride, stride + 1, stride + 2});
}

// The gradient of the input and that of the weight each cost what the convolution did.
Count convolution_backward(Operands& operands) {
  const double product = 2 * operands.elements(operands.value(7) == 0 ? 0 : 1);
  const double of_input = operands.value(10, 0);
  const double of_weight = operands.value(10, 1);
  return {
      (of_input + of_weight) * product * filter_size(operands, 2),
      operands.all_elements() + of_input * operands.elements(1) + of_weight * operands.elements(2)};
}

// Its offsets have the size of its output.
Formula deformable_convolution(size_t input, double products) {
  return [=](Operands& operands) -> Count {
    const size_t weight = input + 1;
    const size_t offsets = input + 2;
    const double outputs =
        operands.elements(offsets) / operands.extent(offsets, 1) * operands.extent(weight, 0);
    return {products * 2 * outputs * filter_size(operands, weight),
            operands.all_elements() + outputs};
  };
}

Formula matrix_product(size_t left) {
  return [left](Operands& operands) -> Count {
    const double columns = operands.rank(left + 1) > 1 ? operands.extent(left + 1, -1) : 1;
    const double products = operands.elements(left) * columns;
    return {2 * products, operands.all_elements(left + 2) + products / operands.extent(left, -1)};
  };
}

Formula linear(size_t weight) {
  return [weight](Operands& operands) -> Count {
    const double products = operands.elements(0) * operands.extent(weight, 0);
    return {2 * products,
            operands.elements(0) + operands.elements(weight) + products / operands.extent(0, -1)};
  };
}

// Queries times keys, then scores times values. Backward does the first again, and each twice.
Formula attention(size_t query, double key_products, double value_products) {
  return [=](Operands& operands) -> Count {
    const double queries = operands.elements(query);
    const double outputs = queries / operands.extent(query, -1) * operands.extent(query + 2, -1);
    const double keys = operands.extent(query + 1, -2);
    return {2 * keys * (key_products * queries + value_products * outputs),
            operands.all_elements(query + 3) + outputs};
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
  if (weights == 0) operands.spoil();
  return {2 * operands.elements(0) / operands.extent(0, -1) * weights, operands.all_elements()};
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
    return {outputs * window, operands.elements(0) + outputs};
  };
}

// It is given the size of its output, or else factors as its last argument.
Formula resize(double operations) {
  return [operations](Operands& operands) -> Count {
    double outputs = operands.extent(0, 0) * operands.extent(0, 1);
    for (int axis = 0; axis + 2 < operands.rank(0); ++axis) {
      outputs *=
          operands.values(1).empty()
              ? std::floor(operands.extent(0, axis + 2) * operands.value(operands.size() - 1, axis))
              : operands.value(1, axis);
    }
    return {operations * outputs, operands.elements(0) + outputs};
  };
}

// Each element of the input's gradient is added to about once. The input itself is not read.
Count unpool(Operands& operands) {
  return {operands.elements(1), operands.elements(0) + operands.elements(1)};
}

// It is given the output's gradient, the size of that, and the shape of the input.
Formula resize_backward(double operations) {
  return [operations](Operands& operands) -> Count {
    double inputs = 1;
    for (int axis = 0; axis < operands.rank(0); ++axis) inputs *= operands.value(2, axis);
    return {operations * operands.elements(0), operands.elements(0) + inputs};
  };
}

std::unordered_map<std::string_view, Formula> make_formulas() {
  std::unordered_map<std::string_view, Formula> formulas;
  const auto add = [&formulas](std::string_view ops, const Formula& formula) {
    for (const std::string_view op : split(ops, ' ')) formulas.emplace(op, formula);
  };
  add("convolution _convolution", convolution);
  add("mkldnn::_convolution_pointwise", fused_convolution(0));
  add("mkldnn::_convolution_pointwise_", fused_convolution(1));
  add("onednn::qconv_pointwise onednn::qconv2d_pointwise", integer_convolution);
  add("convolution_backward", convolution_backward);
  add("torchvision::deform_conv2d", deformable_convolution(0, 1));
  add("torchvision::_deform_conv2d_backward", deformable_convolution(1, 2));
  add("mm bmm mv dot _int_mm _scaled_mm", matrix_product(0));
  add("addmm baddbmm addmv _addmm_activation", matrix_product(1));
  add("mkldnn_linear", linear(1));
  add("mkl::_mkl_linear", linear(2));
  add("scaled_dot_product_attention _scaled_dot_product_flash_attention "
      "_scaled_dot_product_flash_attention_for_cpu _scaled_dot_product_efficient_attention "
      "_scaled_dot_product_cudnn_attention",
      attention(0, 1, 1));
  add("_scaled_dot_product_flash_attention_backward _scaled_dot_product_cudnn_attention_backward "
      "_scaled_dot_product_flash_attention_for_cpu_backward "
      "_scaled_dot_product_efficient_attention_backward",
      attention(1, 3, 2));
  add("lstm gru rnn_tanh rnn_relu", recurrence);
  add("max_pool1d", pooling(1, true));
  add("max_pool2d max_pool2d_with_indices quantized::max_pool2d", pooling(2, true));
  add("max_pool3d max_pool3d_with_indices", pooling(3, true));
  add("avg_pool2d", pooling(2, false));
  add("avg_pool3d", pooling(3, false));
  add("upsample_nearest1d upsample_nearest2d upsample_nearest3d", resize(0));
  add("upsample_linear1d upsample_bilinear2d", resize(8));
  add("upsample_bicubic2d", resize(32));
  add("max_pool2d_with_indices_backward avg_pool2d_backward _adaptive_avg_pool2d_backward", unpool);
  add("upsample_nearest2d_backward", resize_backward(1));
  add("upsample_bilinear2d_backward", resize_backward(8));
  add("adaptive_avg_pool2d adaptive_avg_pool3d adaptive_max_pool2d sum mean prod amax amin argmax "
      "argmin var std norm linalg_vector_norm logsumexp any all",
      reduction);
  add("add sub rsub mul div pow remainder neg abs sign sqrt rsqrt reciprocal exp log erf sin cos "
      "tanh floor ceil round minimum maximum clamp clamp_min clamp_max relu relu6 leaky_relu "
      "hardtanh elu gelu silu mish sigmoid hardsigmoid hardswish softplus eq ne lt le gt ge "
      "logical_and logical_or logical_not bitwise_and bitwise_or bitwise_not threshold_backward "
      "leaky_relu_backward hardtanh_backward hardswish_backward hardsigmoid_backward elu_backward "
      "gelu_backward silu_backward sigmoid_backward tanh_backward quantized::add "
      "quantized::add_relu",
      elementwise(1));
  add("addcmul addcdiv lerp", elementwise(2));
  add("where masked_fill", elementwise(0));
  add("prelu cumsum native_dropout", like_first(1));
  add("batch_norm native_batch_norm", like_first(2));
  add("softmax _softmax log_softmax _log_softmax layer_norm native_layer_norm rms_norm group_norm "
      "native_group_norm instance_norm native_batch_norm_backward cudnn_batch_norm_backward "
      "native_layer_norm_backward native_group_norm_backward _softmax_backward_data "
      "_log_softmax_backward_data",
      like_first(5));
  add("clone cat stack pixel_shuffle pixel_unshuffle quantize_per_tensor dequantize",
      like_first(0));
  add("copy fill zero", copy);
  add("embedding", look_up);
  add("index index_select index_put gather scatter constant_pad_nd reflection_pad1d "
      "reflection_pad2d replication_pad2d flip roll repeat",
      [](Operands&) { return Count(); });
  // Views, allocations and questions; then those that leave any copying to operators inside them.
  add("alias as_strided broadcast_tensors broadcast_to chunk detach diagonal expand expand_as "
      "lift_fresh movedim narrow numpy_T mT permute real imag select slice split split_with_sizes "
      "squeeze swapaxes t tensor_split transpose unbind unflatten unfold unsafe_chunk unsafe_split "
      "unsqueeze view view_as view_as_complex view_as_real _reshape_alias _unsafe_view empty "
      "empty_like empty_strided new_empty new_empty_strided resize resize_as set "
      "_empty_affine_quantized result_type size "
      "stride is_nonzero item _local_scalar_dense resolve_conj resolve_neg "
      "contiguous flatten reshape reshape_as to _to_copy type_as zeros zeros_like new_zeros ones "
      "ones_like new_ones full full_like new_full",
      [](Operands&) { return Count{.elements = 0}; });
  return formulas;
}

}  // namespace

profile::Work count_torch_work(std::string_view name, const TorchArguments& arguments) {
  if (arguments.shapes.empty() || arguments.is_sparse) return {};
  static const auto formulas = make_formulas();
  constexpr std::string_view own_library = "aten::";
  if (!contains(name, "::")) return {};
  if (name.starts_with(own_library)) name.remove_prefix(own_library.size());
  if (name.ends_with('_') && !formulas.contains(name)) name.remove_suffix(1);  // In place.
  const auto formula = formulas.find(name);
  if (formula == formulas.end()) return {};

  Operands operands(arguments);
  const Count count = formula->second(operands);
  const bool is_sound = std::isfinite(count.flops + count.elements.value_or(0)) && count.flops >= 0;
  if (operands.is_spoiled() || !is_sound) return {};
  if (count.elements == 0.0) return {count.flops, 0};
  if (!count.elements || operands.element_bytes() == 0) return {.flops = count.flops};
  return {count.flops, *count.elements * operands.element_bytes()};
}

bool has_integer_arithmetic(std::string_view name) {
  return name.starts_with("onednn::q") || name.starts_with("quantized::") ||
         name == "aten::_int_mm";
}

bool work_depends_on_values(std::string_view name) {
  return contains(name, "convolution") || contains(name, "qconv") || contains(name, "pool") ||
         contains(name, "upsample");
}

}  // namespace layerprof::import
