// What Gemm and MatMul with constant weights need, whichever kernel computes them.
#pragma once

#include <optional>
#include <vector>

#include "engine/operators/builder.h"

namespace layerprof::engine {

struct GemmLayout {
  // The node's second input must be a constant of two dimensions.
  GemmLayout(const graph::Graph& graph, const graph::Node& node);

  // A Gemm's first input as [rows, depth]. Throws Error if it has another shape.
  View rows_of(View input) const;

  int64_t depth;
  int64_t columns;
  Weights weights;  // Without their data.
  bool transposes_rows;
};

// beta * C for each column, if C is a constant that is the same for each row.
std::optional<std::vector<float>> gemm_bias(const graph::Graph& graph, const graph::Node& node,
                                            int64_t columns);
// product + beta * C, for any other C.
View add_gemm_addend(Builder& builder, const graph::Node& node, const View& product);

// The shape of a MatMul's result. Throws Error if the input's last axis is not `depth` long.
Shape product_shape(Shape input, int64_t depth, int64_t columns);

// A MatMul for which is_integer_product() holds.
void lower_integer_matmul(Builder& builder, const graph::Node& node);

}  // namespace layerprof::engine
