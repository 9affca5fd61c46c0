#include "collect/onnx/model/demo_model.h"

#include <onnx/defs/parser.h>

#include <cmath>
#include <random>
#include <stdexcept>

namespace layerprof::collect {
namespace {

constexpr const char* espcn_text = R"(
  <ir_version: 8, opset_import: ["" : 17]>
  espcn (float[batch, 1, height, width] input) => (float[batch, 1, ?, ?] output) {
    ["/conv1/Conv"] c1 = Conv <pads = [2, 2, 2, 2]> (input, "conv1.weight", "conv1.bias")
    ["/relu1/Relu"] r1 = Relu (c1)
    ["/conv2/Conv"] c2 = Conv <pads = [1, 1, 1, 1]> (r1, "conv2.weight", "conv2.bias")
    ["/relu2/Relu"] r2 = Relu (c2)
    ["/conv3/Conv"] c3 = Conv <pads = [1, 1, 1, 1]> (r2, "conv3.weight", "conv3.bias")
    ["/relu3/Relu"] r3 = Relu (c3)
    ["/conv4/Conv"] c4 = Conv <pads = [1, 1, 1, 1]> (r3, "conv4.weight", "conv4.bias")
    ["/pixel_shuffle/DepthToSpace"] output = DepthToSpace <blocksize = 3, mode = "CRD"> (c4)
  })";

// He's scaling, under which activations neither fade nor grow from layer to layer.
void add_convolution_weights(onnx::GraphProto& graph, const std::string& layer, int64_t inputs,
                             int64_t outputs, int64_t window, std::mt19937& random) {
  const float limit = std::sqrt(6.0F / static_cast<float>(inputs * window * window));
  std::uniform_real_distribution<float> draw(-limit, limit);
  const auto add = [&](const std::string& name, const graph::Shape& shape) {
    onnx::TensorProto& tensor = *graph.add_initializer();
    tensor.set_name(name);
    tensor.set_data_type(onnx::TensorProto::FLOAT);
    tensor.mutable_dims()->Assign(shape.begin(), shape.end());
    while (tensor.float_data_size() < graph::element_count(shape)) {
      tensor.add_float_data(draw(random));
    }
  };
  add(layer + ".weight", {outputs, inputs, window, window});
  add(layer + ".bias", {outputs});
}

}  // namespace

Model demo_model() {
  onnx::ModelProto model;
  const auto status = onnx::OnnxParser::Parse(model, espcn_text);
  if (!status.IsOK()) throw std::logic_error(status.ErrorMessage());
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  add_convolution_weights(*model.mutable_graph(), "conv1", 1, 64, 5, random);
  add_convolution_weights(*model.mutable_graph(), "conv2", 64, 64, 3, random);
  add_convolution_weights(*model.mutable_graph(), "conv3", 64, 32, 3, random);
  add_convolution_weights(*model.mutable_graph(), "conv4", 32, 9, 3, random);
  return Model::parse(demo_model_name, model.SerializeAsString());
}

}  // namespace layerprof::collect
