// The rules for transformers. Each gets a result that has its fault, and one that only seems to.
#include <gmock/gmock.h>

#include "analyze/findings/rules.h"

namespace layerprof::analyze {
namespace {

using profile::CacheUse;
using profile::Phase;
using profile::Purpose;

using ::testing::HasSubstr;
using ::testing::Not;

NodeRow node(const std::string& op, double ms, Purpose purpose = Purpose::other) {
  return {.name = op,
          .op = op,
          .sources = {op},
          .calls = 1,
          .self_ms = ms,
          .total_ms = ms,
          .purpose = purpose};
}

// A run of 10 ms.
Result phase_of(Phase phase, const std::vector<NodeRow>& nodes) {
  return {.context = {.source = profile::source_named("ort"),
                      .phase = phase,
                      .backend = profile::backend_named("ort"),
                      .generation = {.tokens = phase == Phase::decode ? 1 : 100,
                                     .cache = CacheUse::copied},
                      .hardware = {.ceilings = {{100, 200, {{1, 20}}}}}},
          .runs = 20,
          .profiled_ms = 10,
          .nodes = nodes};
}

// It reads 40 million weights in 8 ms.
Result step_reading(double bits, double memory_share) {
  NodeRow product = node("MatMul", 8);
  product.executed = {.flops = 80e6,
                      .roofline = 0.9,
                      .streamed_bytes = 40e6 * bits / 8,
                      .memory_share = memory_share};
  return phase_of(Phase::decode, {product});
}

TEST(MemoryBoundDecode, SmallerWeightsSaveTheirShareOfTheReading) {
  const Finding finding = find_memory_bound_decode(step_reading(32, 1), {}).value();
  // With their scales, the weights have 9 and 5 bits: a step takes 2 + 2.25 ms, or 2 + 1.25.
  EXPECT_DOUBLE_EQ(finding.ms.value(), 6.75);
  EXPECT_THAT(finding.text, HasSubstr("up to 235 tokens a second, and 4-bit ones 308"));
  EXPECT_THAT(find_memory_bound_decode(step_reading(5, 1), {}).value().text,
              Not(HasSubstr("4-bit")));
  EXPECT_FALSE(find_memory_bound_decode(step_reading(32, 0), {}));
}

TEST(CacheCopies, OnlyAStepThatCopiesItsCacheHasThem) {
  Result step =
      phase_of(Phase::decode, {node("Concat", 2, Purpose::cache_copy), node("Concat", 3)});
  EXPECT_EQ(find_cache_copies(step, {}).value().ms, 2);
  step.context.generation.cache = CacheUse::in_place;
  EXPECT_FALSE(find_cache_copies(step, {}));
}

TEST(UnusedLogits, TheLastTokensScoresStillCostWhatAStepsDo) {
  std::vector<Result> phases = {phase_of(Phase::prefill, {node("MatMul", 3, Purpose::logits)}),
                                phase_of(Phase::decode, {node("MatMul", 1, Purpose::logits)})};
  phases[0].nodes[0].input_shapes = {{1, 100, 64}};
  EXPECT_EQ(find_unused_logits(phases[0], phases).value().ms, 2);
  phases[0].nodes[0].input_shapes = {{1, 1, 64}};
  EXPECT_FALSE(find_unused_logits(phases[0], phases));
}

TEST(UnfusedAttention, FusingSparesThePassesAndNotTheProducts) {
  const NodeRow product = node("MatMul", 5, Purpose::unfused_attention);
  const NodeRow softmax = node("Softmax", 2, Purpose::unfused_attention);
  EXPECT_EQ(find_unfused_attention(phase_of(Phase::whole, {product, softmax}), {}).value().ms, 1);
  EXPECT_FALSE(find_unfused_attention(phase_of(Phase::whole, {node("Softmax", 2)}), {}));
}

TEST(SlowQuantised, OnlyAProductOfFewRowsThatComputesInFloatsIsSlow) {
  Result result = phase_of(Phase::decode, {node("MatMulNBits", 8)});
  result.nodes[0].input_shapes = {{1, 256, 64}};
  EXPECT_FALSE(find_slow_quantised(result, {}));
  result.nodes[0].input_shapes = {{1, 1, 64}};
  EXPECT_THAT(find_slow_quantised(result, {}).value().text, HasSubstr("accuracy_level=4"));
  result.nodes[0].is_integer = true;
  EXPECT_FALSE(find_slow_quantised(result, {}));
}

}  // namespace
}  // namespace layerprof::analyze
