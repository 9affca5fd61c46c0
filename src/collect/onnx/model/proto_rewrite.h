// Changes to an ONNX model that make it easier to profile, without changing its results.
#pragma once

#include <onnx/onnx_pb.h>

#include <functional>

namespace layerprof::collect {

// Visits initializers and the values of Constant nodes, in bodies too.
void for_each_constant(onnx::GraphProto& graph,
                       const std::function<void(onnx::TensorProto&)>& visit);

// Replaces each call of one of the model's own functions by its body, as ONNX Runtime would, but
// names the new nodes after the call. Returns whether there were any.
bool inline_functions(onnx::ModelProto& model);

// Gives a new name to each node that has none, or shares one. Returns whether there were any.
bool name_every_node(onnx::GraphProto& graph);

// A name ends at a null character for the runtime's C API, so this writes them as U+2400 in the
// names of nodes and tensors. Returns whether there were any.
bool replace_null_characters(onnx::GraphProto& graph);

// Frees the values of all but small constants, and keeps their shapes.
void drop_weights(onnx::GraphProto& graph);

}  // namespace layerprof::collect
