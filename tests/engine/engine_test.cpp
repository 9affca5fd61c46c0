// The passes and the engine, on graphs built by hand. tests/python holds each operator against
// ONNX Runtime.
#include "engine/engine.h"

#include <gtest/gtest.h>

#include <atomic>
#include <cstdlib>
#include <new>

#include "engine/claim.h"
#include "engine/cpu/backend.h"
#include "engine/network.h"
#include "platform/text.h"

// Sanitizers bring their own operator new.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
#define COUNTS_ALLOCATIONS
static std::atomic<int64_t> allocations;

void* operator new(size_t bytes) {
  ++allocations;
  if (void* const block = std::malloc(bytes)) return block;
  throw std::bad_alloc();
}
void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, size_t /*bytes*/) noexcept { std::free(block); }
#endif

namespace layerprof::engine {
namespace {

using Groups = std::vector<std::vector<graph::NodeId>>;

struct EngineTest : testing::Test {
  Call run(const graph::Graph& graph, const Shape& shape) {
    Call call(shape);
    Engine(graph, settings, *backend).run(call, test::fresh_threads());
    return call;
  }

  Settings settings;
  std::unique_ptr<Backend> backend =
      cpu::make_backend(test::machines_with(*cpu::supported_routines().front())[1]);
};

TEST_F(EngineTest, FusionMergesStepsAndKeepsTheResult) {
  const Call fused = run(mixed_network(), {2, 3, 9, 11});
  EXPECT_EQ(fused.steps,
            "Reorder*0 Conv*2 Conv*3 Conv*3 GlobalAveragePool*1 Mul*1 MaxPool*1 Resize*1 Concat*1 "
            "DepthToSpace*1 ");
  settings.fuses = false;
  const Call apart = run(mixed_network(), {2, 3, 9, 11});
  EXPECT_TRUE(
      apart.steps.starts_with("Reorder*0 Conv*1 Relu*1 Conv*1 Sigmoid*1 Mul*1 Conv*1 Add*1"));
  ASSERT_EQ(fused.result.size(), 2 * 6 * 32 * 40);
  for (size_t index = 0; index < fused.result.size(); ++index) {
    ASSERT_NEAR(fused.result[index], apart.result[index], 1e-3);
  }
}

TEST_F(EngineTest, AResultThatIsReadTwiceIsNotFusedAway) {
  Network net;
  const TensorId sums = net.conv(net.input, 3, 4);
  net.add("Sub", {net.add("Relu", {sums}), sums});
  EXPECT_EQ(run(net.graph, {1, 3, 5, 5}).steps, "Reorder*0 Conv*1 Sub*2 Reorder*0 ");
}

TEST_F(EngineTest, ConcurrentRunsAtManyShapesGiveWhatLoneRunsGive) {
  const auto shape_of = [](int64_t index) { return Shape{1 + index % 2, 3, 3 + index, 9}; };
  constexpr int shapes = 40;  // More than the engine keeps.
  std::vector<std::vector<float>> expected(shapes);
  for (int index = 0; index < shapes; ++index) {
    expected[index] = run(mixed_network(), shape_of(index)).result;
  }
  Engine engine(mixed_network(), settings, *backend);
  std::vector<std::jthread> callers;
  for (const int step : {1, 3, 7}) {
    callers.emplace_back([&, step] {
      for (int turn = 0; turn < shapes; ++turn) {
        Call call(shape_of(turn * step % shapes));
        engine.run(call, test::fresh_threads());
        // The shape that came first has decided the layouts, and so the rounding.
        EXPECT_LT(relative_error(call.result, expected[turn * step % shapes]), 1e-4);
      }
    });
  }
}

#ifdef COUNTS_ALLOCATIONS
TEST_F(EngineTest, AWarmRunAllocatesNothing) {
  Engine engine(mixed_network(), settings, *backend);
  Call small({1, 3, 8, 8});
  Call large({2, 3, 40, 40});
  small.records = large.records = false;
  const auto allocations_of_both = [&] {
    const int64_t before = allocations;
    engine.run(small, test::one_thread());
    engine.run(large, test::one_thread());
    return allocations - before;
  };
  EXPECT_GT(allocations_of_both(), 0);
  for (int turn = 0; turn < 10; ++turn) EXPECT_EQ(allocations_of_both(), 0);
}
#endif

TEST_F(EngineTest, ARunEndsAtTheStepInWhichItIsAskedToStop) {
  struct Pool {
    bool stops = false;
    int loops = 0;
  } pool;
  const ParallelFor stop_in_first_loop{
      [](void* user, size_t count, void (*task)(void*, size_t), void* data) {
        auto& self = *static_cast<Pool*>(user);
        self.stops = ++self.loops == 1;
        while (count-- > 0) task(data, count);
      },
      &pool};
  Engine engine(mixed_network(), settings, *backend);
  for (const bool is_timed : {false, true}) {
    pool = {};
    Call call({2, 3, 90, 90});
    call.records = is_timed;
    call.stop = StopFlag(&pool.stops);
    EXPECT_THROW(engine.run(call, stop_in_first_loop), Error);
    EXPECT_EQ(pool.loops, 1);
    pool.stops = false;
    engine.run(call, stop_in_first_loop);
    EXPECT_GT(pool.loops, 5);
  }
}

TEST_F(EngineTest, AWrongShapeIsReportedWithItsNode) {
  try {
    run(mixed_network(), {1, 5, 8, 8});
    FAIL();
  } catch (const Error& error) {
    EXPECT_STREQ(error.what(),
                 "Conv node 'Conv0': expected an input with 3 channels, and got 1x5x8x8");
  }
}

TEST_F(EngineTest, APlanChoosesTheKernelUnlessItCannotWork) {
  Network net;
  net.conv(net.input, 8, 8);
  std::string warning;
  settings.warn = [&](const std::string& text) { warning = text; };
  const Call usual = run(net.graph, {1, 8, 9, 9});
  PlanEntry& entry =
      settings.plan.entries[test::conv("f32 1x8x9x9 to 8 k3x3 s1x1 d1x1 p1,1,1,1 g1")];

  entry.choice = {"winograd2", 3, 1};
  EXPECT_TRUE(contains(run(net.graph, {1, 8, 9, 9}).kernels, "_3x"));
  EXPECT_EQ(warning, "");

  entry.choice = {"depthwise", 7, 1};
  EXPECT_TRUE(run(net.graph, {1, 8, 9, 9}).result == usual.result);
  EXPECT_TRUE(contains(warning, "The default kernel is used"));
}

// Windows of any height, stride, dilation and padding; some results are added to a map from before
// the chain, or are read twice.
graph::Graph random_chain(test::Random& random) {
  Network net;
  TensorId last = net.conv(net.input, 3, 5);
  for (int64_t layer = random.between(1, 4); layer > 0; --layer) {
    if (random.one_in(4)) {
      last = net.add("Add", {last, net.conv(net.add("Relu", {net.conv(last, 5, 5)}), 5, 5)});
      continue;
    }
    const int64_t height = random.pick({1, 2, 3, 3, 5});
    last = net.add("Conv", {last, net.constant({5, 5, height, 3})},
                   {{"pads", Integers{random.between(0, height), 1, random.between(0, height), 1}},
                    {"strides", Integers{random.pick({1, 1, 1, 2, 3}), 1}},
                    {"dilations", Integers{height > 3 || layer > 1 ? 1 : random.pick({1, 8}), 1}}});
  }
  return net.graph;
}

TEST_F(EngineTest, BandsGiveWhatWholeMapsGiveAndShowAsTheSameSteps) {
  int banded_cases = 0;
  for (uint32_t seed = 1; seed <= 60; ++seed) {
    test::Random random(seed * 7919);
    const graph::Graph graph = random_chain(random);
    // A few tall images, or many that are smaller than a band.
    const Shape shape = seed % 3 > 0 ? Shape{random.between(1, 2), 3, random.between(560, 600), 4}
                                     : Shape{random.between(9, 12), 3, 460, 1};
    settings.band_bytes = 0;
    Call whole(shape);
    Engine(graph, settings, *backend).run(whole, test::one_thread());
    settings.band_bytes = seed % 3 > 0 ? random.pick({1, 2000, 5000}) : 20000;
    Call banded(shape);
    Engine(graph, settings, *backend).run(banded, test::one_thread());

    ASSERT_EQ(banded.steps, whole.steps) << seed;
    ASSERT_FALSE(contains(whole.kernels, "banded"));
    banded_cases += contains(banded.kernels, "banded") ? 1 : 0;
    const float largest = std::ranges::max(whole.result);
    for (size_t index = 0; index < whole.result.size(); ++index) {
      ASSERT_NEAR(banded.result[index], whole.result[index], 1e-4 * largest) << seed;
    }
  }
  EXPECT_GT(banded_cases, 45);
}

TEST_F(EngineTest, APlanSetsTheBandsAtItsShapeOnly) {
  Network net;
  net.conv(net.conv(net.input, 3, 8), 8, 8);
  const Call usual = run(net.graph, {1, 3, 60, 9});
  EXPECT_FALSE(contains(usual.kernels, "banded"));
  settings.plan.bands[usual.band_key] = 1000;
  EXPECT_TRUE(contains(run(net.graph, {1, 3, 60, 9}).kernels, "banded"));
  EXPECT_FALSE(contains(run(net.graph, {1, 3, 61, 9}).kernels, "banded"));
}

TEST(Bands, NothingIsComputedTwiceAndInnerMapsDoNotGrowWithTheImage) {
  Network net;
  net.conv(net.conv(net.conv(net.input, 1, 64, 5), 64, 64), 64, 1);
  for (const int64_t height : {500, 5000}) {
    Program program = lower(net.graph, {{{1, 1, height, 100}}});
    const auto flops = [&] {
      double total = 0;
      for (const Step& step : program.steps) {
        if (const auto* const work = std::get_if<Convolve>(&step.work)) {
          total += work->shape.flops();
        }
      }
      return total;
    };
    const double whole = flops();
    constexpr int64_t band_bytes = 24 * 100 * 64 * 4;
    cut_into_bands(program, band_bytes);
    plan_memory(program);
    EXPECT_EQ(flops(), whole);
    const int64_t input_bytes = height * 100 * 4;
    EXPECT_LT(program.arena_bytes, input_bytes + 2.2 * band_bytes);
  }
}

TEST(Bands, SmallImagesShareABand) {
  Network net;
  net.conv(net.conv(net.input, 1, 16), 16, 1);
  Program program = lower(net.graph, {{{100, 1, 8, 8}}});
  cut_into_bands(program, 20 * 16 * 8 * 8 * 4);
  std::vector<int64_t> batches;
  for (const Step& step : program.steps) {
    if (step.part_of) batches.push_back(step.output.shape[0]);
  }
  EXPECT_EQ(batches, std::vector<int64_t>(10, 20));
}

TEST(MemoryPlan, AChainOfAnyLengthNeedsTwoBuffers) {
  Network net;
  TensorId last = net.input;
  for (int layer = 0; layer < 10; ++layer) last = net.conv(last, 16, 16);
  Program program = lower(net.graph, {{{1, 16, 10, 10}}});
  plan_memory(program);
  EXPECT_EQ(program.arena_bytes, 2 * (1600 * 4 + buffer_slack_bytes));
}

TEST(Claim, NoPathLeavesAGroupAndComesBack) {
  Network net;
  const TensorId first = net.conv(net.input, 4, 4);
  const TensorId second = net.conv(net.add("Softsign", {first}), 4, 4);
  net.add("Add", {first, second});
  EXPECT_EQ(find_groups(net.graph, ClaimRule::worthwhile), (Groups{{0}, {2, 3}}));
}

TEST(Claim, NodesThatCannotRepayAHandOverAreLeft) {
  Network net;
  net.add("Relu", {net.conv(net.add("Softsign", {net.add("Relu", {net.input})}), 4, 4, 1)});
  EXPECT_EQ(find_groups(net.graph, ClaimRule::worthwhile), Groups());
  EXPECT_EQ(find_groups(net.graph, ClaimRule::everything), (Groups{{0}, {2, 3}}));
}

TEST(Claim, AGpuLeavesAGeluWhole) {
  Network net;
  const TensorId x = net.conv(net.input, 4, 4);
  const TensorId erf = net.add("Erf", {net.add("Div", {x, net.constant({})})});
  const TensorId product = net.add("Mul", {x, net.add("Add", {erf, net.constant({})})});
  net.conv(net.add("Mul", {product, net.constant({})}), 4, 4);
  EXPECT_EQ(find_groups(net.graph, ClaimRule::worthwhile, DeviceKind::gpu), (Groups{{0}, {6}}));
  EXPECT_EQ(find_groups(net.graph, ClaimRule::worthwhile), (Groups{{0, 1, 2, 3, 4, 5, 6}}));
}

// Each convolution is a group. Those that `is_heavy` picks work on large images.
Groups groups_of_chain(int convolutions, bool (*is_heavy)(int)) {
  Network net;
  TensorId last = net.input;
  for (int index = 0; index < convolutions; ++index) {
    last = net.conv(last, 4, 4);
    const int64_t side = is_heavy(index) ? 1000 : 8;
    net.graph.tensors[last].shape = Shape{1, 4, side, side};
    last = net.add("Softsign", {last});
  }
  return find_groups(net.graph, ClaimRule::worthwhile);
}

TEST(Claim, InALargeGraphTakesManyGroupsOnlyIfTheyRepayTheirLoading) {
  const auto none = [](int) { return false; };
  EXPECT_EQ(groups_of_chain(100, none).size(), 100);
  EXPECT_EQ(groups_of_chain(3000, none).size(), 10);
  EXPECT_EQ(groups_of_chain(3000, [](int) { return true; }).size(), most_groups);

  const Groups groups = groups_of_chain(3000, [](int index) { return index % 50 == 49; });
  EXPECT_EQ(groups.size(), 60);
  for (const std::vector<graph::NodeId>& group : groups) EXPECT_EQ(group.at(0) / 2 % 50, 49);
}

TEST(Claim, GivesAGpuAnyConvolutionThatItHasAKernelFor) {
  Network net;
  const TensorId pointwise = net.conv(net.input, 4, 4, 1);
  const TensorId wide = net.conv(net.add("Softsign", {pointwise}), 4, 4, longest_gpu_window + 1);
  net.add("DeformConv", {wide, net.constant({4, 4, 3, 3}), net.input});
  EXPECT_EQ(find_groups(net.graph, ClaimRule::worthwhile, DeviceKind::gpu), (Groups{{0}}));
  EXPECT_EQ(find_groups(net.graph, ClaimRule::worthwhile, DeviceKind::cpu), (Groups{{2, 3}}));
}

}  // namespace
}  // namespace layerprof::engine
