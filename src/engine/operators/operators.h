// The operators that the engine runs: for each, a static rule for what it accepts, and how a node
// becomes steps once its shapes are known.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "engine/operators/builder.h"
#include "graph/graph.h"

namespace layerprof::engine {

struct Operator {
  std::string_view name;
  // The first this many inputs are data: float32 or boolean. Any others must be constants, perhaps
  // quantised ones, or, if they are int64, follow from shapes alone.
  size_t data_inputs;
  // Null if it accepts every node whose inputs are as above. Shapes may be unknown.
  bool (*accepts)(const graph::Graph&, const graph::Node&);
  void (*lower)(Builder&, const graph::Node&);
  std::string_view domain;
};

inline constexpr size_t all_inputs = SIZE_MAX;
// As `data_inputs`: only `accepts` checks the node's inputs and outputs.
inline constexpr size_t own_rule = SIZE_MAX - 1;

inline constexpr std::string_view microsoft_domain = "com.microsoft";

// These run on any device.
std::span<const Operator> product_operators();     // Conv, DeformConv and Gemm
std::span<const Operator> reduction_operators();   // The pools, sums and means
std::span<const Operator> arithmetic_operators();  // Element by element
std::span<const Operator> movement_operators();    // Reshape, Concat and the like
std::span<const Operator> slice_operators();
std::span<const Operator> resize_operators();
std::span<const Operator> quantisation_operators();
std::span<const Operator> size_operators();  // Arithmetic on shapes, whose results are int64

// These run only on the processor.
std::span<const Operator> function_operators();  // More that work element by element
std::span<const Operator> matrix_operators();
std::span<const Operator> normalisation_operators();  // And Softmax
std::span<const Operator> attention_operators();
std::span<const Operator> padding_operators();
std::span<const Operator> transposed_conv_operators();

// By the node's name and the type of its result; null if there is none.
const Operator* find_operator(const graph::Graph& graph, const graph::Node& node,
                              DeviceKind device = DeviceKind::cpu);

// Whether each of these inputs is left out or has this type.
bool have_type(const graph::Graph& graph, const graph::Node& node,
               std::initializer_list<size_t> inputs, graph::ElementType type);
// Whether the node has no input, or no output, from this index on.
bool has_no_input_from(const graph::Node& node, size_t first);
bool has_no_output_from(const graph::Node& node, size_t first);

// Whether it is a mean over the height and the width of an image.
bool is_global_mean(const graph::Graph& graph, const graph::Node& node);

// The shape of the node's input if that is a constant or is dequantised from one, and else null.
const Shape* constant_shape(const graph::Graph& graph, const graph::Node& node, size_t input);

// The elements of a constant input; none if it is left out, or not a plain constant of that type.
std::span<const float> constant_floats(const graph::Graph& graph, const graph::Node& node,
                                       size_t input);
std::span<const int64_t> constant_integers(const graph::Graph& graph, const graph::Node& node,
                                           size_t input);

// Whether this input is a product's weights, or what a DequantizeLinear node dequantises. Lowering
// takes only the address of such data, as long as it ends up as the weights of a Convolve.
bool takes_weights_at(const graph::Node& node, size_t input);

// The rank of the node's input, or -1 if it is not known.
int64_t known_rank(const graph::Graph& graph, const graph::Node& node, size_t input);

// Counts a negative axis from the end. Throws Error if it is out of range.
int64_t resolve_axis(int64_t axis, int64_t rank);

// The start or the end of a slice, as Python takes it.
int64_t resolve_bound(int64_t bound, int64_t size);

// The `axes` of an operator that took them as an attribute, and later as its second input.
std::vector<int64_t> axes_of(Builder& builder, const graph::Node& node);

// `view` as an image that a window can slide over. Throws Error unless it has 4 dimensions.
View as_image(Builder& builder, const View& view);

// The shape after Squeeze or Unsqueeze.
Shape squeezed_shape(Builder& builder, const graph::Node& node, const Shape& shape);

}  // namespace layerprof::engine
