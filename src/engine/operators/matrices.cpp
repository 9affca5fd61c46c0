// Which nodes have a matrix, and how their constants are read.
#include "engine/operators/matrices.h"

#include <fmt/format.h>

#include <cmath>
#include <cstring>
#include <numbers>

#include "engine/operators/attention.h"
#include "engine/operators/convolutions.h"
#include "engine/operators/gemm.h"
#include "engine/operators/operators.h"
#include "engine/operators/quantisation.h"
#include "engine/rewrite/rewrite.h"
#include "engine/window.h"

namespace layerprof::engine {
namespace {

using graph::ElementType;
using graph::Graph;
using graph::Node;

constexpr size_t block_scales_input = 2;
constexpr size_t zeros_input = 3;  // Of MatMulNBits, MatMulInteger and ConvInteger.
constexpr size_t block_bias_input = 5;

// The number of elements of a plain constant, or -1 for any other input.
int64_t constant_size(const Graph& graph, const Node& node, size_t input) {
  if (node.input(input) == graph::no_tensor) return -1;
  const graph::Tensor& tensor = graph.tensors[node.input(input)];
  return tensor.is_constant && tensor.has_concrete_shape() ? count_elements(*tensor.shape) : -1;
}

bool is_absent_or_sized(const Graph& graph, const Node& node, size_t input, int64_t size) {
  return node.input(input) == graph::no_tensor || constant_size(graph, node, input) == size;
}

bool has_plain_matrix(const Graph& graph, const Node& node) {
  const Shape* const weights = constant_shape(graph, node, 1);
  return weights != nullptr && weights->size() == 2 && count_elements(*weights) > 0;
}

WindowAxis window_of(const Graph& graph, const Node& node) {
  const Shape& weights = *constant_shape(graph, node, 1);
  return slide_window(node, std::span(weights).subspan(2), {1, 1, 1})[1];
}

bool has_signal_filters(const Graph& graph, const Node& node, size_t bias_input) {
  if (!accepts_filters(graph, node, bias_input) || constant_shape(graph, node, 1)->size() != 3) {
    return false;
  }
  const WindowAxis window = window_of(graph, node);
  return node.attribute<int64_t>("group", 1) == 1 && std::min(window.stride, window.dilation) == 1;
}

bool has_block_weights(const Graph& graph, const Node& node) {
  constexpr int64_t largest = 1 << 24;
  const auto depth = node.attribute<int64_t>("K", 0);
  const auto columns = node.attribute<int64_t>("N", 0);
  const auto bits = node.attribute<int64_t>("bits", 4);
  const auto block = node.attribute<int64_t>("block_size", 0);
  if (depth < 1 || columns < 1 || block < 1 || std::max({depth, columns, block}) > largest ||
      (bits != 4 && bits != 8) || block % MatrixProduct::block_unit != 0) {
    return false;
  }
  const int64_t blocks = divide_up(depth, block);
  return have_type(graph, node, {1, zeros_input}, ElementType::uint8) &&
         have_type(graph, node, {block_scales_input, block_bias_input}, ElementType::float32) &&
         constant_size(graph, node, 1) == columns * blocks * block * bits / 8 &&
         constant_size(graph, node, block_scales_input) == columns * blocks &&
         is_absent_or_sized(graph, node, zeros_input, columns * divide_up(blocks * bits, 8)) &&
         node.input(4) == graph::no_tensor &&
         is_absent_or_sized(graph, node, block_bias_input, columns);
}

int64_t frame_length(const Graph& graph, const Node& node) {
  const std::span<const int64_t> given = constant_integers(graph, node, 3);
  return given.size() == 1 ? given[0] : constant_size(graph, node, 2);
}

// A short Fourier transform is fastest as a matrix product. A long one is left to the runtime's
// FFT.
bool has_short_frames(const Graph& graph, const Node& node) {
  constexpr int64_t longest_frame = 1024;
  const std::optional<Shape>& signal = graph.tensors[node.input(0)].shape;
  const std::span<const int64_t> step = constant_integers(graph, node, 1);
  const int64_t length = frame_length(graph, node);
  return signal && (signal->size() == 2 || (signal->size() == 3 && signal->back() == 1)) &&
         step.size() == 1 && step[0] >= 1 && step[0] <= longest_frame && length >= 1 &&
         length <= longest_frame && is_absent_or_sized(graph, node, 2, length) &&
         (node.input(3) == graph::no_tensor || !constant_integers(graph, node, 3).empty());
}

std::vector<float> bias_at(const Graph& graph, const Node& node, size_t input) {
  const std::span<const float> bias = constant_floats(graph, node, input);
  return {bias.begin(), bias.end()};
}

void use_computed(Matrix& matrix, std::vector<float> weights) {
  matrix.computed = std::make_shared<const std::vector<float>>(std::move(weights));
  const int64_t taps = matrix.problem.window.kernel;
  matrix.weights = {matrix.computed->data(), matrix.problem.depth * taps, taps};
}

Matrix read_gemm(const Graph& graph, const Node& node, const void* data) {
  const GemmLayout layout(graph, node);
  Matrix matrix{.problem = {.depth = layout.depth, .columns = layout.columns},
                .weights = layout.weights};
  matrix.weights.data = data;
  if (node.op != "MatMulInteger") {
    matrix.bias = gemm_bias(graph, node, layout.columns).value_or(std::vector<float>());
  }
  return matrix;
}

Matrix read_filters(const Graph& graph, const Node& node, const void* data) {
  const Shape& shape = *constant_shape(graph, node, 1);
  return {.problem = {.depth = shape[1], .columns = shape[0], .window = window_of(graph, node)},
          .weights = {data, shape[1] * shape[2], shape[2]},
          .bias = node.op == "Conv" ? bias_at(graph, node, 2) : std::vector<float>()};
}

Matrix read_transposed_filters(const Graph& graph, const Node& node, const void* data) {
  const Shape& shape = *constant_shape(graph, node, 1);
  const TransposedAxis axis(node, shape, 1);
  Matrix matrix{.problem = {.depth = shape[0],
                            .columns = shape[1] * axis.stride,
                            .window = {.kernel = axis.taps()}},
                .bias = transposed_conv_bias(graph, node)};
  use_computed(matrix, transposed_conv_weights(graph, node, static_cast<const float*>(data)));
  return matrix;
}

Matrix read_fourier_basis(const Graph& graph, const Node& node) {
  const WindowAxis frames = fourier_window(graph, node);
  const int64_t length = frames.kernel;
  const std::span<const float> taper = constant_floats(graph, node, 2);
  Matrix matrix{.problem = {.columns = 2 * fourier_bins(node, length), .window = frames}};
  std::vector<float> basis;
  for (int64_t column = 0; column < matrix.problem.columns; ++column) {
    for (int64_t tap = 0; tap < length; ++tap) {
      const int64_t turn = column / 2 * tap % length;
      const double angle =
          -2 * std::numbers::pi * static_cast<double>(turn) / static_cast<double>(length);
      const double sine = 2 * turn % length == 0 ? 0 : std::sin(angle);
      const double value = column % 2 == 0 ? std::cos(angle) : sine;
      basis.push_back(static_cast<float>(value * (taper.empty() ? 1 : taper[tap])));
    }
  }
  use_computed(matrix, std::move(basis));
  return matrix;
}

Matrix read_blocks(const Graph& graph, const Node& node, const LentConstants& lent) {
  const auto data_at = [&](size_t input) -> const void* {
    const graph::TensorId id = node.input(input);
    return id == graph::no_tensor ? nullptr : bytes_of(graph, lent, id).data();
  };
  const BlockTerms blocks{node.attribute<int64_t>("bits", 4),
                          node.attribute<int64_t>("block_size", 0),
                          static_cast<const float*>(data_at(block_scales_input)),
                          static_cast<const uint8_t*>(data_at(zeros_input))};
  constexpr int64_t int8_level = 4;  // The other levels allow 16-bit floats at the least.
  const bool quantises_rows = node.attribute<int64_t>("accuracy_level", 0) == int8_level;
  const Arithmetic of_nibbles = quantises_rows ? Arithmetic::s8_w4 : Arithmetic::f32_w4;
  const Arithmetic of_bytes = quantises_rows ? Arithmetic::s8_w8 : Arithmetic::f32_w8;
  return {.problem = {.arithmetic = blocks.bits == 4 ? of_nibbles : of_bytes,
                      .depth = node.attribute<int64_t>("K", 0),
                      .columns = node.attribute<int64_t>("N", 0),
                      .block = blocks.size,
                      .has_zero_points = blocks.zeros != nullptr},
          .weights = {.data = data_at(1), .type = ElementType::uint8, .blocks = blocks},
          .bias = bias_at(graph, node, block_bias_input)};
}

void add_zero_points(const Graph& graph, const Node& node, Matrix& matrix) {
  matrix.problem.arithmetic = Arithmetic::u8_s8;
  matrix.weights.type = graph.tensors[node.input(1)].type;
  std::vector<int32_t>& zeros = matrix.weights.integer.zeros;
  zeros.resize(matrix.problem.columns);
  if (node.input(zeros_input) == graph::no_tensor) return;
  const std::string& given = graph.tensors[node.input(zeros_input)].data;
  const int32_t shift = traits_of(matrix.weights.type).shift();
  for (size_t column = 0; column < zeros.size(); ++column) {
    zeros[column] = (static_cast<uint8_t>(given[column % given.size()]) ^ shift) - shift;
  }
}

// A row is then a whole window, as [tap][channel].
Matrix read_image_filters(const Graph& graph, const Node& node, const float* filters) {
  const Shape& shape = *constant_shape(graph, node, 1);
  const int64_t taps = count_elements({shape.begin() + 2, shape.end()});
  Matrix matrix{.problem = {.depth = shape[1] * taps, .columns = shape[0]},
                .bias = bias_at(graph, node, 2)};
  std::vector<float> weights(count_elements(shape));
  for (int64_t output = 0; output < shape[0]; ++output) {
    for (int64_t input = 0; input < shape[1]; ++input) {
      for (int64_t tap = 0; tap < taps; ++tap)
        weights[(output * taps + tap) * shape[1] + input] = *filters++;
    }
  }
  use_computed(matrix, std::move(weights));
  return matrix;
}

Matrix read_operands(const Graph& graph, const Node& node, const LentConstants& lent) {
  if (node.op == "STFT") return read_fourier_basis(graph, node);
  const void* const data = bytes_of(graph, lent, node.input(1)).data();
  if (!has_matrix(node)) return read_image_filters(graph, node, static_cast<const float*>(data));
  if (node.op == "ConvTranspose") return read_transposed_filters(graph, node, data);
  Matrix matrix = node.op == "MatMulNBits"      ? read_blocks(graph, node, lent)
                  : node.op.starts_with("Conv") ? read_filters(graph, node, data)
                                                : read_gemm(graph, node, data);
  if (node.op.ends_with("Integer")) add_zero_points(graph, node, matrix);
  return matrix;
}

}  // namespace

WindowAxis fourier_window(const Graph& graph, const Node& node) {
  return {.kernel = frame_length(graph, node), .stride = constant_integers(graph, node, 1)[0]};
}

int64_t fourier_bins(const Node& node, int64_t frame_length) {
  return node.attribute<int64_t>("onesided", 1) != 0 ? frame_length / 2 + 1 : frame_length;
}

bool suits_matrix_kernel(const Graph& graph, const Node& node) {
  if (node.has_opaque_data || node.input(0) == graph::no_tensor ||
      !have_type(graph, node, {0}, ElementType::float32)) {
    return false;
  }
  if (node.domain == microsoft_domain) {
    return node.op == "MatMulNBits"
               ? has_block_weights(graph, node)
               : node.op == "Attention" && accepts_packed_attention(graph, node);
  }
  if (!node.domain.empty() || is_integer_product(graph, node)) return false;
  if (node.op == "MatMul" || node.op == "Gemm") return has_plain_matrix(graph, node);
  if (node.op == "Conv") return has_signal_filters(graph, node, 2);
  if (node.op == "STFT") return has_short_frames(graph, node);
  return node.op == "ConvTranspose" && accepts_transposed_conv(graph, node) &&
         constant_shape(graph, node, 1)->size() == 3 && node.attribute<int64_t>("group", 1) == 1;
}

bool suits_integer_kernel(const Graph& graph, const Node& node) {
  constexpr size_t no_bias = 4;
  const bool is_product = node.op == "MatMulInteger";
  if (!node.domain.empty() || node.has_opaque_data || constant_size(graph, node, 1) < 1 ||
      !(is_product ? has_plain_matrix(graph, node)
                   : node.op == "ConvInteger" && has_signal_filters(graph, node, no_bias))) {
    return false;
  }
  const int64_t columns = (*constant_shape(graph, node, 1))[is_product ? 1 : 0];
  return is_absent_or_sized(graph, node, zeros_input, 1) ||
         is_absent_or_sized(graph, node, zeros_input, columns);
}

bool has_matrix(const Node& node) {
  constexpr std::string_view names[] = {"MatMul",        "Gemm", "MatMulNBits",
                                        "MatMulInteger", "Conv", "ConvInteger",
                                        "ConvTranspose", "STFT", "Attention"};
  return node.domain == own_domain && std::ranges::count(names, node.op) > 0;
}

bool is_packed_input(const Node& node, size_t input) {
  if (!has_matrix(node) || node.op == "STFT") return false;
  return input == 1 ||
         (node.op == "MatMulNBits" && (input == block_scales_input || input == zeros_input));
}

bool has_image_filters(const Graph& graph, const Node& node) {
  return node.op == "Conv" && node.domain.empty() && node.attribute<int64_t>("group", 1) == 1 &&
         !is_integer_product(graph, node);
}

Matrix read_matrix(const Graph& graph, const Node& node, const LentConstants& lent) {
  Matrix matrix = read_operands(graph, node, lent);
  if (matrix.computed) {
    matrix.name = fmt::format("for {}", node.outputs[0]);
    return matrix;
  }
  matrix.name = fmt::format("{} {} {}", node.op, matrix.weights.input_stride, matrix.weights.scale);
  const bool is_quantised = matrix.weights.is_integer();
  for (const size_t input : {size_t{1}, block_scales_input, zeros_input}) {
    const bool counts = is_packed_input(node, input) || (is_quantised && input == zeros_input);
    if (counts) matrix.name += fmt::format(" {}", node.input(input));
  }
  return matrix;
}

}  // namespace layerprof::engine
