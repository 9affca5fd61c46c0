#include "graph/layers.h"

#include <gmock/gmock.h>

#include "support/graph_builder.h"

namespace layerprof::graph {
namespace {

using ::testing::ElementsAre;

struct Step {
  std::string name;
  std::string op = "Relu";
  std::string weight;
};

Graph chain(const std::vector<Step>& steps) {
  testing::GraphBuilder builder;
  builder.input("0", {1, 3, 8, 8});
  for (size_t index = 0; index < steps.size(); ++index) {
    const Step& step = steps[index];
    if (!step.weight.empty()) builder.constant(step.weight, {3, 3, 1, 1});
    builder.node(step.name, step.op, {std::to_string(index), step.weight},
                 std::to_string(index + 1));
  }
  return builder.graph();
}

std::vector<std::string> paths_of_nodes(const Graph& graph) {
  const LayerTree tree = find_layers(graph);
  std::vector<std::string> paths;
  paths.reserve(graph.nodes.size());
  for (const int layer : tree.layer_of_node) paths.push_back(tree.layers[layer].path);
  return paths;
}

Layer layer_at(const Graph& graph, const std::string& path) {
  const LayerTree tree = find_layers(graph);
  return tree.layers.at(std::ranges::find(tree.layers, path, &Layer::path) - tree.layers.begin());
}

TEST(Layers, ANumberedChildDoesNotRepeatItsContainer) {
  EXPECT_THAT(
      paths_of_nodes(chain({{"/layer1/layer1.0/conv1/Conv"},
                            {"/features/features.1/conv/conv.0/conv.0.0/Conv"},
                            {"/encoder/layer.0/attention/MatMul"},
                            {"/0/0.0/Conv"},
                            {"/Flatten"}})),
      ElementsAre("layer1.0.conv1", "features.1.conv.0.0", "encoder.layer.0.attention", "0.0", ""));
}

TEST(Layers, ASecondCallIsTheSameLayer) {
  const Graph graph = chain({{"/block/conv/Conv", "Conv", "w"},
                             {"/block/relu/Relu"},
                             {"/block/relu_1/Relu"},
                             {"/block/conv_1/Conv", "Conv", "w"},
                             {"/block/relu_2/Relu"},
                             {"/block/relu_3/Relu"}});
  EXPECT_EQ(find_layers(graph).layers.size(), 4);
  EXPECT_EQ(layer_at(graph, "block.relu").calls, 4);
  EXPECT_EQ(layer_at(graph, "block").calls, 2);
  EXPECT_EQ(layer_at(graph, "block.conv").type, "Conv2d");
}

TEST(Layers, AClassIsToldByTheOperatorsThatItExportsAs) {
  const Graph graph = chain({{"/a/Sigmoid", "Sigmoid"},
                             {"/a/Mul", "Mul"},
                             {"/b/HardSwish", "HardSwish"},
                             {"/c/Sigmoid", "Sigmoid"},
                             {"/c/Add", "Add"}});
  EXPECT_EQ(layer_at(graph, "a").type, "SiLU");
  EXPECT_EQ(layer_at(graph, "b").type, "Hardswish");
  EXPECT_EQ(layer_at(graph, "c").type, "");
}

TEST(Layers, AModuleWhoseNameOnlyLooksLikeASecondCallIsKept) {
  EXPECT_THAT(paths_of_nodes(chain({{"/conv/Conv", "Conv", "a"},
                                    {"/conv_1/Conv", "Conv", "b"},
                                    {"/act/Relu"},
                                    {"/act_1/Tanh", "Tanh"},
                                    {"/ln_1/Relu"}})),
              ElementsAre("conv", "conv_1", "act", "act_1", "ln_1"));
}

TEST(Layers, WeightsSupplyParentsThatWereNeverCalled) {
  EXPECT_THAT(paths_of_nodes(chain({{"/box/conv/Conv", "Conv", "heads.box.conv.weight"},
                                    {"/box/relu/Relu"},
                                    {"/tied/Conv", "Conv", "embedding.weight"}})),
              ElementsAre("heads.box.conv", "heads.box.relu", "tied"));
}

TEST(Layers, AFoldedConvolutionIsNotItsBatchNorm) {
  Graph graph = chain({{"node_Conv_1", "Conv", "stem.conv.weight"}});
  graph.nodes[0].metadata = {{"pkg.torch.onnx.name_scopes", "['', 'stem', 'stem.bn', 'norm']"},
                             {"pkg.torch.onnx.class_hierarchy",
                              "['m.Net', 'm.Stem', 'nn.BatchNorm2d', 'aten.batch_norm']"}};
  EXPECT_THAT(paths_of_nodes(graph), ElementsAre("stem.conv"));
  EXPECT_EQ(layer_at(graph, "stem").type, "Stem");
  const LayerTree tree = find_layers(graph);
  EXPECT_EQ(tree.layers[tree.folded.at(0).first].path, "stem.bn");
}

TEST(Layers, ANodeWithNoScopeLiesBetweenItsNeighbours) {
  EXPECT_THAT(
      paths_of_nodes(chain({{"first"}, {"/a/x/Relu"}, {"middle"}, {"/a/y/Relu"}, {"last"}})),
      ElementsAre("", "a.x", "a", "a.y", ""));
}

TEST(Layers, TensorFlowsWrappersAreNoLayers) {
  EXPECT_THAT(paths_of_nodes(chain({{"StatefulPartitionedCall/model/conv2d/Conv2D"}})),
              ElementsAre("model.conv2d"));
}

TEST(Layers, WithNoModuleNamesEachNodeIsALayer) {
  EXPECT_THAT(paths_of_nodes(chain({{"Conv_0", "Conv", "w0"},
                                    {"Conv_1", "Conv", "w1"},
                                    {"/Relu"},
                                    {"Gemm_3", "Gemm", "fc.weight"}})),
              ElementsAre("Conv_0", "Conv_1", "/Relu", "Gemm_3"));
}

TEST(Layers, NamedWeightsAloneGiveATree) {
  EXPECT_THAT(paths_of_nodes(chain({{"Conv_0", "Conv", "block.a.weight"},
                                    {"Relu_1"},
                                    {"Conv_2", "Conv", "block.b.weight"}})),
              ElementsAre("block.a", "block.Relu_1", "block.b"));
}

TEST(Layers, AConverterThatIsNamedAfterItsInputGoesWithTheNodeThatNeedsIt) {
  const auto layer_of = [](const std::string& op, const std::string& reader) {
    testing::GraphBuilder builder;
    builder.input("x", {1, 8}).node("/block/act/Tanh", "Tanh", {"x"}, "/block/act/Tanh_output_0");
    builder.node("/block/act/Tanh_output_0_converted", op, {"/block/act/Tanh_output_0"}, "small");
    builder.node("/block/down/MatMul", reader, {"small"}, "y");
    return paths_of_nodes(builder.graph())[1];
  };
  EXPECT_EQ(layer_of("DynamicQuantizeLinear", "MatMulInteger"), "block.down");
  EXPECT_EQ(layer_of("QuantizeLinear", "QLinearMatMul"), "block.down");
  EXPECT_EQ(layer_of("Cast", "MatMul"), "block.down");
  EXPECT_EQ(layer_of("QuantizeLinear", "DequantizeLinear"), "block.act");
  EXPECT_EQ(layer_of("Relu", "MatMul"), "block.act");
}

}  // namespace
}  // namespace layerprof::graph
