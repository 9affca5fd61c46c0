// The nodes that become a Multiply step: matrix products and one-dimensional convolutions whose
// weights are constants. Rewriting moves them to our own domain.
#pragma once

#include <optional>

#include "engine/backend.h"
#include "engine/lent_constants.h"
#include "engine/operators/builder.h"

namespace layerprof::engine {

// Whether the node should become one. The second is for MatMulInteger and ConvInteger.
bool suits_matrix_kernel(const graph::Graph& graph, const graph::Node& node);
bool suits_integer_kernel(const graph::Graph& graph, const graph::Node& node);

// Whether rewriting has made it one.
bool has_matrix(const graph::Node& node);
// Whether only read_matrix() reads the data of this input.
bool is_packed_input(const graph::Node& node, size_t input);

// Whether it is a convolution of images that can be computed as a matrix in a lower precision.
bool has_image_filters(const graph::Graph& graph, const graph::Node& node);

// For a node of either sort. The result points into the graph's constants, or into `lent`.
Matrix read_matrix(const graph::Graph& graph, const graph::Node& node, const LentConstants& lent);

// The frames of an STFT node, without their number, and how many frequencies each gives.
WindowAxis fourier_window(const graph::Graph& graph, const graph::Node& node);
int64_t fourier_bins(const graph::Node& node, int64_t frame_length);

// Multiplies [..., depth] by the node's matrix. `range` is as for Multiply.
View multiply_rows(Builder& builder, const View& input, int64_t depth, int64_t columns,
                   const std::optional<View>& range = {});

}  // namespace layerprof::engine
