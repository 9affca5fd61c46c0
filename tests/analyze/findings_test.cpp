// Each rule gets a profile that has its fault, and the same profile without it.
#include "analyze/findings/findings.h"

#include <gmock/gmock.h>

namespace layerprof::analyze {
namespace {

using profile::backend_named;
using profile::SiteKind;
using profile::source_named;

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

std::vector<std::string> kinds(std::vector<Result> results) {
  add_findings(results);
  std::vector<std::string> found;
  for (const Result& result : results) {
    for (const Finding& finding : result.findings) found.push_back(finding.kind);
  }
  return found;
}

Finding only_finding(Result result) {
  add_findings({&result, 1});
  EXPECT_EQ(result.findings.size(), 1);
  return result.findings.at(0);
}

// A step that keeps its GPU busy, and reads its loss once.
Result on_gpu() {
  return {.device = {.busy_ms = 950, .span_ms = 1000, .computation_ms = 950},
          .kernels = {{"sgemm", SiteKind::kernel, 900, 900},
                      {"vectorized_elementwise_kernel", SiteKind::kernel, 900, 50},
                      {"[CUDA memcpy DtoH]", SiteKind::memcpy, 30, 0.03}},
          .api = {{"cudaLaunchKernel", SiteKind::api, 1800, 9, 0.004, 0.1},
                  {"cudaStreamSynchronize", SiteKind::api, 30, 800, 0.01, 790}}};
}

NodeRow node(const std::string& op, double ms, double roofline = 0.8, int64_t window = 1) {
  const double flops = 2.0 * 64 * 64 * 56 * 56 * static_cast<double>(window * window);
  return {.name = op,
          .op = op,
          .input_shapes = {{1, 64, 56, 56}, {64, 64, window, window}},
          .calls = 1,
          .self_ms = ms,
          .stddev_ms = ms / 50,
          .executed = {.flops = flops, .bytes = 1e6, .roofline = roofline}};
}

Result on_cpu(const std::vector<NodeRow>& nodes) {
  Result result{.context = {.source = source_named("ort"),
                            .backend = backend_named("ort"),
                            .hardware = {.ceilings = {{100, 200, {{1, 20}}}}}},
                .runs = 20,
                .profiled_ms = 0,
                .nodes = nodes};
  for (const NodeRow& one : nodes) *result.profiled_ms += *one.self_ms;
  return result;
}

TEST(Findings, AHealthyProfileHasNone) {
  EXPECT_THAT(kinds({on_gpu()}), IsEmpty());
  EXPECT_THAT(kinds({on_cpu(
                  {node("Conv", 10), node("Conv", 11), node("Relu", 1), node("Transpose", 0.5)})}),
              IsEmpty());
  EXPECT_THAT(kinds({Result()}), IsEmpty());
}

TEST(Findings, StartupCost) {
  Result result = on_gpu();
  result.api.push_back({"cudaFree", SiteKind::api, 10, 2001, 0.1, 2000});
  EXPECT_THAT(kinds({result}), ElementsAre("startup-cost"));
  result.api.back().max_ms = 210;  // Every call is slow, which is another matter.
  EXPECT_THAT(kinds({result}), IsEmpty());
}

TEST(Findings, HostSync) {
  Result result = on_gpu();
  result.kernels.back().calls = result.api.back().calls = 400;
  EXPECT_THAT(kinds({result}), ElementsAre("host-sync"));
  result.api.pop_back();  // Copies that nobody waits for.
  EXPECT_THAT(kinds({result}), IsEmpty());
}

TEST(Findings, AnIdleGpuIsLaunchBoundOnlyIfItsGapsAreShort) {
  Result result = on_gpu();
  result.device = {.busy_ms = 10, .span_ms = 60};
  EXPECT_THAT(kinds({result}), ElementsAre("launch-bound"));
  result.device = {.busy_ms = 950, .span_ms = 5000};
  EXPECT_THAT(kinds({result}), ElementsAre("device-idle"));
}

TEST(Findings, UnfusedElementwiseAndLayoutCopies) {
  EXPECT_THAT(kinds({on_cpu({node("Conv", 10), node("Transpose", 3), node("Relu", 5)})}),
              ElementsAre("unfused-elementwise", "layout-copies"));
  EXPECT_THAT(
      kinds({on_cpu({node("ConvTranspose", 10), node("MatMul", 5), node("Conv + Relu", 9)})}),
      IsEmpty());
}

TEST(Findings, AdviceFitsWhatRanTheModel) {
  const auto advice = [](const std::string& source, const std::string& backend) {
    Result result = on_cpu({node("Conv", 10), node("Relu", 5)});
    result.context = {.source = source_named(source),
                      .backend = backend_named(backend),
                      .runtime = {.fused = true}};
    return only_finding(result).text;
  };
  EXPECT_THAT(advice("ort", "ort"), HasSubstr("--backend native,"));
  EXPECT_THAT(advice("ort", "ort:cuda"), HasSubstr("--backend native:cuda,"));
  EXPECT_THAT(advice("ort", "native"), Not(HasSubstr("--backend")));
  EXPECT_THAT(advice("ort", "native:cuda"), Not(HasSubstr("--backend")));
  EXPECT_THAT(advice("kineto", ""), HasSubstr("torch.compile"));
}

TEST(Findings, TheEngineIsAdvisedOnlyWhereItIsNewAndCanHelp) {
  EXPECT_THAT(only_finding(on_cpu({node("MatMul", 10), node("Relu", 5)})).text,
              Not(HasSubstr("--backend")));
  std::vector<Result> both = {on_cpu({node("Conv", 10), node("Relu", 5)}),
                              on_cpu({node("Conv", 9)})};
  both[1].context.backend = backend_named("native");
  add_findings(both);
  EXPECT_THAT(both[0].findings.at(0).text, Not(HasSubstr("--backend")));
}

TEST(Findings, AnOptimizersArithmeticGetsAdviceOfItsOwn) {
  const OpRow root{.name = "aten::sqrt", .self_ms = 5};
  Result result{.layers = {{}, {.parent = 0, .role = profile::LayerRole::optimizer}},
                .ops = {{.name = "aten::mm", .self_ms = 10}, root},
                .layer_ops = {{.layer = 1, .op = root}}};
  EXPECT_THAT(only_finding(result).text, HasSubstr("fused=True"));
  result.layer_ops[0].layer = 0;
  EXPECT_THAT(only_finding(result).text, HasSubstr("torch.compile"));
}

TEST(Findings, TheEngineOnAGpuGetsNoAdviceForAProcessor) {
  Result result = on_cpu({node("Conv", 10, 0.1, 3), node("Conv", 25, 0.04, 3)});
  EXPECT_THAT(kinds({result}),
              ElementsAre("below-roofline", "faster-kernel", "same-shape-differs"));
  result.context.backend = backend_named("native:cuda");
  EXPECT_THAT(kinds({result}), IsEmpty());
}

TEST(Findings, CopiesThatTheRuntimeInsertedAreNotBlamedOnTheModel) {
  Result result = on_cpu({node("Conv", 10), node("ReorderInput", 1), node("ReorderInput", 1)});
  for (const int index : {1, 2}) {
    result.nodes[index].name += "_token_" + std::to_string(index);
    result.nodes[index].layer_role = profile::LayerRole::inserted;
  }
  EXPECT_THAT(only_finding(result).rows, ElementsAre("ReorderInput"));
  EXPECT_EQ(only_finding(result).ms, 2);
  EXPECT_THAT(only_finding(result).text, HasSubstr("The runtime inserts them"));
  EXPECT_THAT(only_finding(on_cpu({node("Conv", 10), node("Transpose", 2)})).text,
              HasSubstr("Change the model"));
}

TEST(Findings, TinyCalls) {
  Result result{.ops = {{.name = "aten::mm", .calls = 50, .self_ms = 100},
                        {.name = "aten::select", .calls = 20'000, .self_ms = 20}}};
  EXPECT_THAT(kinds({result}), ElementsAre("tiny-calls"));
  result.ops[0].calls = 10'000;  // Two views for each product: just a long trace.
  EXPECT_THAT(kinds({result}), IsEmpty());
}

TEST(Findings, BelowRoofline) {
  Result result = on_cpu({node("Conv", 10), node("MatMul", 5, 0.1)});
  EXPECT_THAT(kinds({result}), ElementsAre("below-roofline"));
  result.nodes[1].executed.bytes = 1e8;  // It waits for memory, as it must.
  EXPECT_THAT(kinds({result}), IsEmpty());
}

TEST(Findings, FasterKernel) {
  Result result = on_cpu({node("Conv", 10, 0.8, 3)});
  EXPECT_THAT(kinds({result}), ElementsAre("faster-kernel"));
  *result.nodes[0].executed.flops /= 4;  // A stride of 2.
  EXPECT_THAT(kinds({result}), IsEmpty());
}

TEST(Findings, SameShapeDiffers) {
  Result result = on_cpu({node("Conv", 10), node("Conv", 25)});
  EXPECT_THAT(kinds({result}), ElementsAre("same-shape-differs"));
  result.nodes[1].stddev_ms = 20;  // It was unlucky in a few runs.
  EXPECT_THAT(kinds({result}), IsEmpty());
}

TEST(Findings, NoBatchGain) {
  const auto at = [](int64_t batch, int64_t side, double ms) {
    return Result{.context = {.run_case = {.inputs = {{"x", {batch, side}}}, .batch = batch}},
                  .profiled_ms = ms};
  };
  EXPECT_THAT(kinds({at(1, 32, 10), at(4, 32, 39), at(16, 32, 158)}), ElementsAre("no-batch-gain"));
  EXPECT_THAT(kinds({at(1, 32, 10), at(4, 32, 15), at(16, 32, 50)}), IsEmpty());
  EXPECT_THAT(kinds({at(1, 32, 10), at(16, 64, 160)}), IsEmpty());
}

TEST(Findings, SlowRank) {
  std::vector<Result> ranks(4, on_gpu());
  for (int rank = 0; rank < 4; ++rank) {
    ranks[rank].context.rank = rank;
    ranks[rank].device.computation_ms = 600 + 10 * rank;
  }
  EXPECT_THAT(kinds(ranks), IsEmpty());
  ranks[1].device.computation_ms = 900;
  add_findings(ranks);
  EXPECT_THAT(ranks[1].findings.at(0).rows, ElementsAre("rank 1"));
  EXPECT_EQ(ranks[1].findings.at(0).ms, 280);
}

TEST(Findings, ARankOnAProcessorIsSlowIfItWaitsLeast) {
  const auto rank = [](int64_t number, double waiting_ms) {
    return Result{.context = {.rank = number},
                  .profiled_ms = 500,
                  .layers = {{},
                             {.parent = 0,
                              .role = profile::LayerRole::communication,
                              .total_ms = 1,
                              .backward_ms = waiting_ms}}};
  };
  EXPECT_THAT(kinds({rank(0, 20), rank(1, 10)}), IsEmpty());
  std::vector<Result> ranks = {rank(0, 300), rank(1, 10), rank(2, 300)};
  add_findings(ranks);
  EXPECT_THAT(ranks[1].findings.at(0).rows, ElementsAre("rank 1"));
  EXPECT_EQ(ranks[1].findings.at(0).ms, 290);
}

TEST(Findings, TimeOutsideAllNodesIsPointedOutUnlessItIsTheProfilers) {
  Result result = on_cpu({node("MatMul", 3)});
  result.profiled_ms = 12;
  EXPECT_EQ(only_finding(result).kind, "outside-model");
  EXPECT_THAT(only_finding(result).text, HasSubstr("9.00 ms (75%)"));
  result.wall_ms = measure::Summary();
  result.wall_ms->mean = 4;
  EXPECT_THAT(kinds({result}), IsEmpty());
}

TEST(Findings, APercentageIsOfTheTotalThatTheTablePrints) {
  Result result = on_cpu({node("Conv", 10), node("Relu", 5)});
  result.profiled_ms = 19.99;
  EXPECT_THAT(only_finding(result).text, HasSubstr("5.00 ms (25%)"));
}

TEST(Findings, AKernelThatComputesIsNoLayoutCopyWhateverItsNameHolds) {
  Result result = on_gpu();
  result.kernels[1] = {"triton_per_fused__softmax_clone_transpose_4", SiteKind::kernel, 9, 500};
  EXPECT_THAT(kinds({result}), IsEmpty());
  result.kernels[1].name = "triton_poi_fused_clone_transpose_4";
  EXPECT_THAT(kinds({result}), ElementsAre("layout-copies"));
}

}  // namespace
}  // namespace layerprof::analyze
