#include "graph/cost.h"

#include <gtest/gtest.h>

#include "graph/flops.h"
#include "support/graph_builder.h"

namespace layerprof::graph {
namespace {

using testing::GraphBuilder;

std::optional<double> flops_of(const std::string& op, const std::vector<Shape>& inputs,
                               const Shape& output, GraphBuilder::Attributes attributes = {}) {
  GraphBuilder builder;
  std::vector<std::string> names;
  for (const Shape& shape : inputs) {
    builder.input(names.emplace_back("in" + std::to_string(names.size())), shape);
  }
  builder.node("node", op, names, "out", std::move(attributes)).shaped("out", output);
  return count_flops(builder.graph(), builder.graph().nodes[0]);
}

TEST(Flops, OfResNetsFirstConvolution) {
  EXPECT_EQ(flops_of("Conv", {{1, 3, 224, 224}, {64, 3, 7, 7}}, {1, 64, 112, 112}), 236'027'904);
}

TEST(Flops, AGroupSeesOnlyItsOwnChannels) {
  EXPECT_EQ(flops_of("Conv", {{1, 32, 10, 10}, {32, 1, 3, 3}}, {1, 32, 10, 10}), 2 * 3200 * 9);
}

TEST(Flops, ATransposedConvolutionWorksPerInput) {
  EXPECT_EQ(flops_of("ConvTranspose", {{1, 8, 5}, {8, 4, 2}}, {1, 4, 10}), 2 * 5 * 8 * 4 * 2);
}

TEST(Flops, MatrixProductsAgreeHoweverTheyAreSpelled) {
  constexpr double expected = 2 * 6 * 3 * 4 * 5;
  EXPECT_EQ(flops_of("MatMul", {{6, 3, 4}, {4, 5}}, {6, 3, 5}), expected);
  EXPECT_EQ(flops_of("Gemm", {{4, 18}, {4, 5}}, {18, 5}, {{"transA", int64_t{1}}}), expected);
  for (const char* equation : {"bij,bjk->bik", "...ij, ...jk"}) {
    EXPECT_EQ(flops_of("Einsum", {{6, 3, 4}, {6, 4, 5}}, {6, 3, 5}, {{"equation", equation}}),
              expected);
  }
}

TEST(Flops, AttentionIsTwoMatrixProducts) {
  const Shape queries = {2, 4, 10, 16};
  const Shape keys = {2, 4, 30, 16};
  EXPECT_EQ(flops_of("Attention", {queries, keys, keys}, queries), 2 * (2 * 2 * 4 * 10 * 30 * 16));
}

// Of one of ONNX Runtime's own operators. An empty shape is an input that is left out.
Cost runtime_cost_of(const std::string& op, const std::vector<Shape>& inputs, const Shape& output,
                     GraphBuilder::Attributes attributes = {}) {
  GraphBuilder builder;
  std::vector<std::string> names;
  for (const Shape& shape : inputs) {
    names.push_back(shape.empty() ? "" : "in" + std::to_string(names.size()));
    if (!shape.empty()) builder.input(names.back(), shape);
  }
  builder.node("node", op, names, "out", std::move(attributes)).shaped("out", output);
  builder.graph().nodes[0].domain = "com.microsoft";
  return fused_cost(builder.graph(), std::vector{0});
}

TEST(Flops, AllFusedFormsOfAttentionAgree) {
  // Ten tokens of four heads of 16, after 20 in the cache.
  constexpr double expected = 2 * 2 * 10 * 30 * 64;
  const Shape tokens = {1, 10, 64};
  const Shape cache = {1, 4, 20, 16};
  const Shape half_tokens = {1, 10, 32};
  const Shape half_cache = {1, 2, 20, 16};
  const auto flops = [&](const std::string& op, const std::vector<Shape>& inputs) {
    return runtime_cost_of(op, inputs, tokens).flops;
  };
  EXPECT_EQ(flops("MultiHeadAttention", {tokens, tokens, tokens, {}, {}, {}, cache, cache}),
            expected);
  EXPECT_EQ(flops("MultiHeadAttention", {tokens, {1, 30, 4, 2, 16}}), expected);
  EXPECT_EQ(
      flops("GroupQueryAttention", {tokens, half_tokens, half_tokens, half_cache, half_cache}),
      expected);
  EXPECT_EQ(flops("GroupQueryAttention", {{1, 10, 128}, {}, {}, half_cache, half_cache}), expected);
  EXPECT_EQ(flops("Attention", {tokens, {64, 192}, {192}, {}, {2, 1, 4, 20, 16}}),
            expected + 2 * 10 * 64 * 192);
}

TEST(Flops, ASlidingWindowLimitsTheKeys) {
  const Shape token = {1, 1, 64};
  const Shape cache = {1, 4, 900, 16};
  EXPECT_EQ(runtime_cost_of("GroupQueryAttention", {token, token, token, cache, cache}, token,
                            {{"local_window_size", int64_t{100}}})
                .flops,
            2 * 2 * 100 * 64);
}

TEST(Flops, AMixtureCountsOnlyTheExpertsThatATokenIsSentTo) {
  const Shape token = {1, 64};
  const Cost cost = runtime_cost_of("MoE", {token, {1, 8}, {8, 256, 64}, {}, {8, 64, 256}}, token,
                                    {{"k", int64_t{2}}});
  EXPECT_EQ(cost.flops, 2 * 2 * (2 * 256 * 64));
  EXPECT_EQ(cost.bytes, 4 * (2 * (2 * 256 * 64) + 64 + 8 + 64));
}

TEST(Flops, AnLstmHasFourGates) {
  EXPECT_EQ(flops_of("LSTM", {{7, 2, 10}, {1, 80, 10}, {1, 80, 20}}, {7, 1, 2, 20}),
            2 * 7 * 2 * 4 * 20 * (10 + 20));
}

TEST(Flops, UnknownIsNotZero) {
  EXPECT_EQ(flops_of("Reshape", {{4}}, {2, 2}), 0);
  EXPECT_EQ(flops_of("NonMaxSuppression", {{4}}, {4}), std::nullopt);
  EXPECT_EQ(flops_of("Relu", {{4}}, {unknown_size}), std::nullopt);
  EXPECT_EQ(flops_of("Conv", {{1, 3, 8, 8}}, {1, 3, 8, 8}), std::nullopt);
}

TEST(Bytes, ATensorBetweenFusedNodesIsNeverInMemory) {
  GraphBuilder builder;
  builder.input("x", {1, 10}).constant("w", {10, 20});
  builder.node("product", "MatMul", {"x", "w"}, "y").shaped("y", {1, 20});
  builder.node("relu", "Relu", {"y"}, "z").shaped("z", {1, 20});
  EXPECT_EQ(fused_cost(builder.graph(), std::vector{1}).bytes, 4 * (20 + 20));
  EXPECT_EQ(fused_cost(builder.graph(), std::vector{0, 1}).bytes, 4 * (10 + 200 + 20));
  EXPECT_EQ(fused_cost(builder.graph(), std::vector{0, 1}).flops, 400 + 20);
}

TEST(Flops, AProductAppliesAnAbsorbedScaleToItsResult) {
  const auto flops_with = [](const Shape& factor, const std::vector<NodeId>& nodes) {
    GraphBuilder builder;
    builder.input("query", {1, 64}).input("keys", {64, 1500}).constant("factor", factor);
    builder.node("scale", "Mul", {"keys", "factor"}, "scaled").shaped("scaled", {64, 1500});
    builder.node("product", "MatMul", {"query", "scaled"}, "scores").shaped("scores", {1, 1500});
    return fused_cost(builder.graph(), nodes).flops;
  };
  constexpr int keys = 64 * 1500;
  EXPECT_EQ(flops_with({1}, {0, 1}), 2 * keys + 1500);
  EXPECT_EQ(flops_with({1}, {0}), keys);
  EXPECT_EQ(flops_with({1500}, {0, 1}), 3 * keys);
}

TEST(Bytes, ALookUpReadsRowsAndNotTheTable) {
  GraphBuilder builder;
  builder.constant("table", {30'000, 8}).input("ids", {5}, {}, ElementType::int64);
  builder.node("embed", "Gather", {"table", "ids"}, "rows").shaped("rows", {5, 8});
  EXPECT_EQ(fused_cost(builder.graph(), std::vector{0}).bytes, 5 * 8 + 2 * 5 * 8 * 4);
}

TEST(Bytes, FusedLookUpsReadOnlyTheirRowsToo) {
  const auto bytes_of = [](const std::string& op, const std::string& domain,
                           const std::vector<std::string>& inputs) {
    GraphBuilder builder;
    builder.constant("table", {10'000, 8}).constant("other", {10'000, 2}).constant("few", {2, 8});
    builder.input("ids", {1, 5}, {}, ElementType::int32).input("x", {1, 5, 8});
    builder.node("node", op, inputs, "y").shaped("y", {1, 5, 8});
    builder.graph().nodes[0].domain = domain;
    return fused_cost(builder.graph(), std::vector{0}).bytes.value() / 4;
  };
  constexpr int ids = 5;
  constexpr int rows = 5 * 8;  // Of the table, of x, and of the output.
  const std::string runtime = "com.microsoft";
  EXPECT_EQ(bytes_of("GatherBlockQuantized", runtime, {"table", "ids", "other"}),
            ids + 2 * rows + 5 * 2);
  EXPECT_EQ(bytes_of("EmbedLayerNormalization", runtime, {"ids", "", "table", "", "few"}),
            ids + 2 * rows + 2 * 8);
  EXPECT_EQ(bytes_of("RotaryEmbedding", runtime, {"x", "ids", "table", "other"}),
            ids + 3 * rows + 5 * 2);
  EXPECT_EQ(bytes_of("RotaryEmbedding", "", {"x", "table", "other", "ids"}),
            ids + 3 * rows + 5 * 2);
  EXPECT_EQ(
      bytes_of("GroupQueryAttention", runtime, {"x", "", "", "", "", "", "", "table", "other"}),
      3 * rows + 5 * 2);
  EXPECT_EQ(bytes_of("CastLike", "", {"x", "table"}), 2 * rows);
}

}  // namespace
}  // namespace layerprof::graph
