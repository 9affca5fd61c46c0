// The executed graphs here have the forms that ONNX Runtime writes, but names that say nothing, so
// only structure can map them. tests/python maps what the real runtime makes of real models.
#include "analyze/mapping/node_mapping.h"

#include <gmock/gmock.h>

#include "analyze/mapping/attach_model.h"
#include "support/graph_builder.h"

namespace layerprof::analyze {
namespace {

using ::testing::ElementsAre;
using testing::GraphBuilder;

// The names of each executed node's sources.
std::vector<std::string> mapped(GraphBuilder& model, GraphBuilder& executed) {
  std::vector<std::string> lists;
  for (const std::vector<graph::NodeId>& sources : map_nodes(model.graph(), executed.graph())) {
    std::string& list = lists.emplace_back();
    for (const graph::NodeId id : sources)
      list += (list.empty() ? "" : " ") + model.graph().nodes[id].name;
  }
  return lists;
}

GraphBuilder residual_block() {
  GraphBuilder model;
  model.input("x", {1, 8, 8, 8}).constant("w1", {16, 8, 3, 3}).constant("w2", {16, 16, 3, 3});
  model.constant("w3", {16, 8, 1, 1}).constant("scale", {16});
  model.node("conv1", "Conv", {"x", "w1"}, "a")
      .node("bn1", "BatchNormalization", {"a", "scale"}, "b");
  model.node("relu1", "Relu", {"b"}, "c").node("conv2", "Conv", {"c", "w2"}, "d");
  model.node("shortcut", "Conv", {"x", "w3"}, "e").node("add", "Add", {"d", "e"}, "f");
  model.node("relu2", "Relu", {"f"}, "y");
  return model;
}

TEST(NodeMapping, FollowsAResidualBlockThroughTheBlockedLayout) {
  GraphBuilder model = residual_block();
  GraphBuilder executed;
  executed.input("x", {}).constant("k1", {16, 8, 3, 3}).constant("k2", {16, 16, 3, 3});
  executed.constant("k3", {16, 8, 1, 1}).node("n0", "ReorderInput", {"x"}, "t0");
  executed.node("n1", "Conv", {"t0", "k3"}, "t1");
  executed.node("n2", "Conv", {"t0", "k1"}, "t2", {{"activation", "Relu"}});
  executed.node("n3", "Conv", {"t2", "k2", "", "t1"}, "t3", {{"activation", "Relu"}});
  executed.node("n4", "ReorderOutput", {"t3"}, "y");
  EXPECT_THAT(mapped(model, executed),
              ElementsAre("", "shortcut", "conv1 bn1 relu1", "conv2 add relu2", ""));
}

TEST(NodeMapping, TellsTwinBranchesApartByTheirBias) {
  GraphBuilder model;
  model.input("x", {}).constant("w1", {8, 8, 1, 1}).constant("w2", {8, 8, 1, 1});
  model.constant("b1", {8}).constant("b2", {8}).node("left", "Conv", {"x", "w1", "b1"}, "l");
  model.node("right", "Conv", {"x", "w2", "b2"}, "r").node("join", "Concat", {"l", "r"}, "y");
  GraphBuilder executed;
  executed.input("x", {}).constant("k", {8, 8, 1, 1}).constant("b1", {8}).constant("b2", {8});
  executed.node("n0", "Conv", {"x", "k", "b2"}, "t0").node("n1", "Conv", {"x", "k", "b1"}, "t1");
  executed.node("n2", "Concat", {"t1", "t0"}, "t2").node("n3", "ReorderOutput", {"t2"}, "y");
  EXPECT_THAT(mapped(model, executed), ElementsAre("right", "left", "join", ""));
}

TEST(NodeMapping, AQuantizedNodeTakesItsQuantizationAndSharesADequantize) {
  GraphBuilder model;
  model.input("x", {}).constant("w", {8, 8, 1, 1}).node("dq", "DequantizeLinear", {"x"}, "a");
  model.node("conv", "Conv", {"a", "w"}, "b").node("q1", "QuantizeLinear", {"b"}, "c");
  model.node("dq1", "DequantizeLinear", {"c"}, "d").node("add", "Add", {"d", "a"}, "e");
  model.node("q2", "QuantizeLinear", {"e"}, "y");
  GraphBuilder executed;
  executed.input("x", {}).constant("w", {8, 8, 1, 1}).node("n0", "Transpose", {"x"}, "t0");
  executed.node("n1", "QLinearConv", {"t0", "", "", "w"}, "t1");
  executed.node("n2", "QLinearAdd", {"t1", "t0"}, "t2").node("n3", "Transpose", {"t2"}, "y");
  EXPECT_THAT(mapped(model, executed), ElementsAre("", "dq conv q1", "dq dq1 add q2", ""));
}

TEST(NodeMapping, AnUnknownFusionGetsAllBetweenItsTensors) {
  GraphBuilder model;
  model.input("x", {}).node("mean", "ReduceMean", {"x"}, "a").node("sub", "Sub", {"x", "a"}, "b");
  model.node("div", "Div", {"b", "a"}, "c").node("next", "Tanh", {"c"}, "y");
  GraphBuilder executed;
  executed.input("x", {}).node("n0", "SomeNewNorm", {"x"}, "c").node("n1", "Tanh", {"c"}, "y");
  EXPECT_THAT(mapped(model, executed), ElementsAre("mean sub div", "next"));
}

TEST(NodeMapping, ADuplicateThatWasDroppedIsNobodysSource) {
  GraphBuilder model;
  model.input("x", {}).constant("w", {8, 8}).node("first", "MatMul", {"x", "w"}, "a");
  model.node("again", "MatMul", {"x", "w"}, "b").node("add", "Add", {"a", "b"}, "y");
  GraphBuilder executed;
  executed.input("x", {}).constant("w", {8, 8}).node("n0", "MatMul", {"x", "w"}, "a");
  executed.node("n1", "Add", {"a", "a"}, "y");
  EXPECT_THAT(mapped(model, executed), ElementsAre("first", "add"));
}

TEST(NodeMapping, TheStepsOfAnExpandedOperatorShareIt) {
  GraphBuilder model;
  model.input("x", {}).node("mish", "Mish", {"x"}, "y");
  GraphBuilder executed;
  executed.input("x", {}).node("", "Softplus", {"x"}, "t0").node("", "Cast", {"t0"}, "t1");
  executed.node("", "Tanh", {"t1"}, "t2").node("", "Mul", {"x", "t2"}, "y");
  EXPECT_THAT(mapped(model, executed), ElementsAre("mish", "mish", "mish", "mish"));
}

TEST(NodeMapping, ALaterStepSharesTheSourceOfTheFirst) {
  GraphBuilder model;
  model.input("x", {}).node("turn", "Transpose", {"x"}, "a").node("shape", "Shape", {"a"}, "y");
  GraphBuilder executed;
  executed.input("x", {}).constant("order", {2}).node("shape", "Shape", {"x"}, "t0");
  executed.node("n1", "Gather", {"t0", "order"}, "y");
  EXPECT_THAT(mapped(model, executed), ElementsAre("shape", "shape"));
}

TEST(AttachModel, WithNoExecutedGraphNamesAreMatchedAndTheRestIsCounted) {
  profile::Profile profile;
  for (const auto& [name, op] : {std::pair{"c_nchwc", "Conv"},
                                 {"conv2_token_7", "QLinearConv"},
                                 {"ReorderOutput", "ReorderOutput"},
                                 {"group_1", "Compiled"}}) {
    profile.add_site({.name = profile.strings.intern(name), .op = profile.strings.intern(op)});
  }
  attach_model(profile, residual_block().graph(), std::nullopt);
  std::vector<std::string> layers;
  layers.reserve(profile.sites.size());
  for (const profile::Site& site : profile.sites)
    layers.push_back(profile.strings[profile.layers[site.layer].path]);
  EXPECT_THAT(layers, ElementsAre("conv1", "conv2", "(inserted)", "(unmapped)"));
  EXPECT_EQ(profile.context.lost["unmapped_nodes"], 1);
}

}  // namespace
}  // namespace layerprof::analyze
