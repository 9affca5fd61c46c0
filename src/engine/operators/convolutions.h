// What the operators that convolve have in common.
#pragma once

#include "engine/operators/builder.h"

namespace layerprof::engine {

// Whether a Conv's weights and bias are constants, and its window of one or two dimensions is one
// that slide_window() understands.
bool accepts_filters(const graph::Graph& graph, const graph::Node& node, size_t bias_input);

// The sizes of such a node's convolution. Throws Error if the input does not suit it.
ConvShape convolution_of(const graph::Graph& graph, const graph::Node& node, const Shape& input);

// A signal or an image as a channels-last image. A signal gets a height of 1. Throws Error unless
// it has `rank` dimensions.
View as_image(Builder& builder, const View& view, size_t rank);

// A ConvTranspose of stride s is an ordinary convolution with s times the output channels, one set
// for each position between two inputs. So nothing is multiplied by the zeros that would fill them.
struct TransposedAxis {
  TransposedAxis(const graph::Node& node, const Shape& weights, size_t axis_from_end);

  int64_t taps() const { return divide_up(kernel, stride); }
  int64_t outputs(int64_t inputs) const;
  // The ordinary convolution's window. The node's outputs start `crop_before` into its results.
  WindowAxis window(int64_t inputs) const;

  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t crop_before = 0;
  int64_t crop_after = 0;  // Negative if outputs are added.
};

bool accepts_transposed_conv(const graph::Graph& graph, const graph::Node& node);

// The ordinary convolution's weights, as [group][position][output][input][tap], and its bias.
std::vector<float> transposed_conv_weights(const graph::Graph& graph, const graph::Node& node,
                                           const float* weights);
std::vector<float> transposed_conv_bias(const graph::Graph& graph, const graph::Node& node);

// Gives each ConvTranspose that becomes a Convolve step those weights, as a last input.
void add_transposed_conv_weights(graph::Graph& graph);

}  // namespace layerprof::engine
