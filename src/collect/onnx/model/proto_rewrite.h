// Changes to an ONNX model that make it easier to profile, and leave what it computes alone.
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

// Gives each nameless node, and each that repeats a name, one of its own. Returns whether any did.
bool name_every_node(onnx::GraphProto& graph);

// Frees the values of all but small constants, and keeps their shapes.
void drop_weights(onnx::GraphProto& graph);

}  // namespace layerprof::collect
