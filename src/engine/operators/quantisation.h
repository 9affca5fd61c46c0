// Quantised models, in which QuantizeLinear and DequantizeLinear nodes surround float operators.
// The engine keeps such values in bytes, and computes on them as they are wherever it can.
#pragma once

#include "engine/program.h"
#include "graph/graph.h"

namespace layerprof::engine {

bool quantises(const graph::Node& node);
bool dequantises(const graph::Node& node);

// The DequantizeLinear node that gives this input, if it is one that the engine can run; else null.
const graph::Node* dequantiser_of(const graph::Graph& graph, const graph::Node& node, size_t input);

// The encoding that a QuantizeLinear node writes, or that a DequantizeLinear of an activation
// reads.
Encoding encoding_of(const graph::Graph& graph, const graph::Node& node);

// How the engine holds a tensor of this type: signed bytes become unsigned ones, 128 higher.
Encoding inner_encoding(graph::ElementType type);

// Whether a Conv, a Gemm or a MatMul can be computed in integers.
bool is_integer_product(const graph::Graph& graph, const graph::Node& node);

// For such a node, fills in the weights and the bias of `work`. Its shape and its weights' strides
// must be set already.
void read_integer_weights(const graph::Graph& graph, const graph::Node& node, Convolve& work);

}  // namespace layerprof::engine
