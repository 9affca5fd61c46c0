#include "engine/operators/gemm.h"

#include <fmt/format.h>

#include "engine/operators/operators.h"
#include "platform/error.h"

namespace layerprof::engine {

using graph::Graph;
using graph::Node;

GemmLayout::GemmLayout(const Graph& graph, const Node& node)
    : transposes_rows(node.attribute<int64_t>("transA", 0) != 0) {
  const Shape& shape = *constant_shape(graph, node, 1);
  const bool is_transposed = node.attribute<int64_t>("transB", 0) != 0;
  depth = shape[is_transposed ? 1 : 0];
  columns = shape[is_transposed ? 0 : 1];
  weights = {.output_stride = is_transposed ? depth : 1,
             .input_stride = is_transposed ? 1 : columns,
             .scale = node.attribute<float>("alpha", 1)};
}

View GemmLayout::rows_of(View input) const {
  if (input.shape.size() == 2 && transposes_rows) input = transposed(input, {1, 0});
  if (input.shape.size() != 2 || input.shape[1] != depth) {
    throw Error(fmt::format("expected a matrix with {} columns, and got {}", depth,
                            graph::format_shape(input.shape)));
  }
  return input;
}

std::optional<std::vector<float>> gemm_bias(const Graph& graph, const Node& node, int64_t columns) {
  const auto beta = node.attribute<float>("beta", 1);
  if (node.input(2) == graph::no_tensor || beta == 0) return std::vector<float>();
  const std::span<const float> values = constant_floats(graph, node, 2);
  const bool is_row = std::ssize(values) == columns && values.size() > 1 &&
                      constant_shape(graph, node, 2)->back() == columns;
  if (values.size() != 1 && !is_row) return std::nullopt;
  std::vector<float> bias(columns);
  for (int64_t column = 0; column < columns; ++column) {
    bias[column] = beta * values[is_row ? column : 0];
  }
  return bias;
}

View add_gemm_addend(Builder& builder, const Node& node, const View& product) {
  const Shape& shape = product.shape;
  View addend = builder.input(2);
  if (broadcast_shape(shape, addend.shape) != shape) throw Error("C is larger than the product");
  addend = builder.arrange(addend, row_major(addend.shape.size()));
  const View beta = builder.constant({node.attribute<float>("beta", 1)}, {});
  return builder.emit({.work = Elementwise{Elementwise::Kind::multiply_add},
                       .inputs = {broadcast(addend, shape), broadcast(beta, shape), product},
                       .output = builder.allocate(shape, row_major(2))});
}

Shape product_shape(Shape input, int64_t depth, int64_t columns) {
  if (input.empty() || input.back() != depth) {
    throw Error(fmt::format("expected an input whose last axis has {} elements, and got {}", depth,
                            graph::format_shape(input)));
  }
  input.back() = columns;
  return input;
}

}  // namespace layerprof::engine
