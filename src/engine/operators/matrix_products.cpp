// Lowers matrix products and one-dimensional convolutions.
#include <fmt/format.h>

#include <algorithm>
#include <cassert>

#include "engine/operators/convolutions.h"
#include "engine/operators/gemm.h"
#include "engine/operators/matrices.h"
#include "engine/operators/operators.h"
#include "engine/operators/quantisation.h"
#include "engine/rewrite/rewrite.h"
#include "platform/error.h"

namespace layerprof::engine {
namespace {

using graph::Graph;
using graph::Node;

const AxisOrder signal_order = {0, 2, 1};  // Channels last.

View emit_multiply(Builder& builder, View rows, const WindowAxis& window, View output,
                   const std::optional<View>& range) {
  Step step{.work = Multiply{.window = window, .owner = builder.node_id(), .has_range = !!range},
            .inputs = {std::move(rows)},
            .output = std::move(output)};
  if (range) step.inputs.push_back(*range);
  return builder.emit(std::move(step));
}

// Both the signal and the result are [batch, channels, length].
View convolve_signal(Builder& builder, const View& signal, const WindowAxis& window,
                     int64_t channels, const std::optional<View>& range = {}) {
  const View rows = transposed(builder.dense(signal, signal_order), signal_order);
  return emit_multiply(builder, rows, window,
                       builder.allocate({signal.shape[0], channels, window.output}, signal_order),
                       range);
}

// For a product that reads DynamicQuantizeLinear's results, the range that lies around its zero.
std::optional<View> range_of(Builder& builder, const Node& node) {
  if (!node.op.ends_with("Integer")) return std::nullopt;
  return View{builder.input(2).buffer, 0, {2}, {1}};
}

// Its first result stays in floats: the products quantise it.
void lower_dynamic_quantise(Builder& builder, const Node& /*node*/) {
  const View given = builder.float_input(0);
  const View input = builder.dense(given, memory_order(given));
  const View range =
      builder.emit({.work = FindRange{}, .inputs = {input}, .output = builder.allocate({2}, {0})});
  builder.set_result(input, 0);
  builder.set_result({range.buffer, 0}, 1);
  builder.set_result({range.buffer, 1}, 2);
}

void lower_matmul(Builder& builder, const Node& node) {
  const Shape& weights = *constant_shape(builder.graph(), node, 1);
  builder.set_result(multiply_rows(builder, builder.float_input(0), weights[0], weights[1],
                                   range_of(builder, node)));
}

void lower_block_matmul(Builder& builder, const Node& node) {
  builder.set_result(multiply_rows(builder, builder.float_input(0), node.attribute<int64_t>("K", 0),
                                   node.attribute<int64_t>("N", 0)));
}

void lower_gemm_as_product(Builder& builder, const Node& node) {
  const GemmLayout layout(builder.graph(), node);
  const View result =
      multiply_rows(builder, layout.rows_of(builder.float_input(0)), layout.depth, layout.columns);
  const bool has_bias = gemm_bias(builder.graph(), node, layout.columns).has_value();
  builder.set_result(has_bias ? result : add_gemm_addend(builder, node, result));
}

void lower_conv_as_product(Builder& builder, const Node& node) {
  const View signal = builder.float_input(0);
  const ConvShape problem = convolution_of(builder.graph(), node, signal.shape);
  builder.set_result(
      convolve_signal(builder, signal, problem.x, problem.out_channels, range_of(builder, node)));
}

// With the channels last, the ordinary convolution's results are already in the order of time.
void lower_transposed_conv_as_product(Builder& builder, const Node& node) {
  const View signal = builder.float_input(0);
  const Shape& weights = *constant_shape(builder.graph(), node, 1);
  if (signal.shape.size() != 3 || signal.shape[1] != weights[0]) {
    throw Error(fmt::format("expected a signal with {} channels, and got {}", weights[0],
                            graph::format_shape(signal.shape)));
  }
  const TransposedAxis axis(node, weights, 1);
  const WindowAxis window = axis.window(signal.shape[2]);
  View result = convolve_signal(builder, signal, window, weights[1] * axis.stride);
  result.shape = {signal.shape[0], weights[1], window.output * axis.stride};
  result.strides = dense_strides(result.shape, signal_order);
  builder.set_result(sliced(result, 2, axis.crop_before, axis.outputs(signal.shape[2])));
}

void lower_fourier_transform(Builder& builder, const Node& node) {
  const View signal = builder.float_input(0);
  WindowAxis frames = fourier_window(builder.graph(), node);
  if (signal.shape.size() < 2 || signal.shape[1] < frames.kernel ||
      count_elements(signal.shape) != signal.shape[0] * signal.shape[1]) {
    throw Error(fmt::format("expected a real signal of at least {} samples, and got {}",
                            frames.kernel, graph::format_shape(signal.shape)));
  }
  frames.input = signal.shape[1];
  frames.output = frames.whole_windows();
  const View rows = *reshaped(builder.dense(signal, row_major(signal.shape.size())),
                              {signal.shape[0], frames.input, 1});
  const Shape shape = {signal.shape[0], frames.output, fourier_bins(node, frames.kernel), 2};
  builder.set_result(
      emit_multiply(builder, rows, frames, builder.allocate(shape, row_major(4)), {}));
}

// The runtime multiplies quantised activations in integers, and packs any weights that it is left.
bool accepts_batches(const Graph& graph, const Node& node) {
  if (is_integer_product(graph, node)) return count_elements(*constant_shape(graph, node, 1)) > 0;
  const auto is_quantised = [&](graph::TensorId id) {
    const graph::NodeId producer = graph.tensors[id].producer;
    return producer != graph::no_node && graph.nodes[producer].op == "DequantizeLinear";
  };
  return node.input(1) != graph::no_tensor && !is_quantised(node.input(1));
}

// Attention's result is usually transposed next, from [batch, head, row] to [batch, row, head].
AxisOrder order_for_reader(const Builder& builder, size_t rank) {
  const Node* const reader = builder.only_reader();
  if (reader == nullptr || reader->op != "Transpose") return row_major(rank);
  const AxisOrder order = reader->attribute("perm", AxisOrder());
  const bool keeps_columns = std::ranges::is_permutation(order, row_major(rank)) &&
                             order.back() == static_cast<int64_t>(rank) - 1;
  return keeps_columns ? order : row_major(rank);
}

void lower_batches(Builder& builder, const Node& node) {
  if (is_integer_product(builder.graph(), node)) return lower_integer_matmul(builder, node);
  View left = builder.float_input(0);
  View right = builder.float_input(1);
  const auto refuse = [&] {
    return Error(fmt::format("cannot multiply {} by {}",
                             graph::format_shape(builder.input_shape(0)),
                             graph::format_shape(builder.input_shape(1))));
  };
  if (left.shape.empty() || right.shape.empty()) throw refuse();
  const bool has_rows = left.shape.size() > 1;
  const bool has_columns = right.shape.size() > 1;
  if (!has_rows) left = *reshaped(left, {1, left.shape[0]});
  if (!has_columns) right = *reshaped(right, {right.shape[0], 1});
  const int64_t rows = left.shape.end()[-2];
  const int64_t depth = left.shape.back();
  const int64_t columns = right.shape.back();
  if (right.shape.end()[-2] != depth) throw refuse();

  const Shape batch = broadcast_shape({left.shape.begin(), left.shape.end() - 2},
                                      {right.shape.begin(), right.shape.end() - 2});
  const auto matrices = [&](int64_t height, int64_t width) {
    Shape shape = batch;
    shape.insert(shape.end(), {height, width});
    return shape;
  };
  Shape shape = matrices(rows, columns);
  const View result =
      builder.emit({.work = MultiplyBatches{},
                    .inputs = {broadcast(left, matrices(rows, depth)),
                               broadcast(right, matrices(depth, columns))},
                    .output = builder.allocate(shape, order_for_reader(builder, shape.size()))});
  if (has_rows && has_columns) return builder.set_result(result);
  if (!has_rows) shape.erase(shape.end() - 2);
  if (!has_columns) shape.pop_back();
  builder.set_result(builder.reshape(result, shape));
}

constexpr Operator matrix_table[] = {
    {"MatMul", 2, accepts_batches, lower_batches},
    // Rewriting has already checked these.
    {"MatMul", 1, nullptr, lower_matmul, own_domain},
    {"Gemm", all_inputs, nullptr, lower_gemm_as_product, own_domain},
    {"Conv", 1, nullptr, lower_conv_as_product, own_domain},
    {"ConvTranspose", 1, nullptr, lower_transposed_conv_as_product, own_domain},
    {"STFT", 1, nullptr, lower_fourier_transform, own_domain},
    {"MatMulNBits", own_rule, nullptr, lower_block_matmul, own_domain},
    {"DynamicQuantizeLinear", own_rule, nullptr, lower_dynamic_quantise, own_domain},
    {"MatMulInteger", own_rule, nullptr, lower_matmul, own_domain},
    {"ConvInteger", own_rule, nullptr, lower_conv_as_product, own_domain},
};

}  // namespace

View multiply_rows(Builder& builder, const View& input, int64_t depth, int64_t columns,
                   const std::optional<View>& range) {
  assert(depth > 0);  // Empty weights are left to the runtime.
  const Shape shape = product_shape(input.shape, depth, columns);
  const AxisOrder order = row_major(shape.size());
  const int64_t rows = count_elements(input.shape) / depth;
  return emit_multiply(builder, *reshaped(builder.dense(input, order), {1, rows, depth}),
                       {.input = rows, .output = rows}, builder.allocate(shape, order), range);
}

std::span<const Operator> matrix_operators() { return matrix_table; }

}  // namespace layerprof::engine
