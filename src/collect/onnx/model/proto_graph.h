// Turns ONNX's protocol buffers into our plain graph.
#pragma once

#include <onnx/onnx_pb.h>

#include "graph/graph.h"

namespace layerprof::collect {

// Constants up to this size keep their values: shapes, axes, scales. Larger ones are weights.
inline constexpr int64_t small_constant_elements = 1024;

bool is_small_constant(const onnx::TensorProto& tensor);

// What a sequence or a map holds. Null if the value is neither.
const onnx::TypeProto* item_type_of(const onnx::ValueInfoProto& value);

// Nodes are sorted topologically. If the file's order is valid, it is kept.
graph::Graph to_graph(const onnx::ModelProto& model);

}  // namespace layerprof::collect
