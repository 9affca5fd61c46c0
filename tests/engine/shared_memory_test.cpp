// What a session's shapes and threads share: the packed weights, and the workspaces.
#include <gtest/gtest.h>

#include <atomic>

#include "engine/cpu/backend.h"
#include "engine/cpu/packed_weights.h"
#include "engine/cpu/workspaces.h"
#include "engine/network.h"
#include "platform/text.h"

namespace layerprof::engine::cpu {
namespace {

// Every float algorithm but the depthwise one transposes its weights as it packs them.
std::atomic<int64_t> transposed_values;

// A 3x3 convolution. On a 1x1 image it prefers the direct algorithm, and on a large one Winograd's.
struct Packing : testing::Test {
  static constexpr int64_t channels = 32;
  static constexpr int64_t weight_count = channels * channels * 9;

  Packing() {
    routines.transpose = [](const float* input, int64_t stride, const Block& output) {
      if (output.rows == 9 && stride == channels * 9) transposed_values += 9 * output.columns;
      test::baseline_machine(1).routines->transpose(input, stride, output);
    };
    transposed_values = 0;
    net.conv(net.input, channels, channels);
  }

  static int64_t packings() { return transposed_values / weight_count; }

  static Call run(Engine& engine, int64_t height, int64_t width) {
    Call call({1, channels, height, width});
    engine.run(call, test::one_thread());
    return call;
  }

  static FloatConv problem_at(int64_t side) {
    const WindowAxis axis{side, side, 3, 1, 1, 1, 1};
    return {{1, channels, channels, 1, axis, axis}};
  }

  // From an engine that has seen no other shape.
  Call run_alone(int64_t height, int64_t width) {
    const int64_t before = transposed_values;
    Engine engine(net.graph, settings, *backend);
    Call call = run(engine, height, width);
    transposed_values = before;
    return call;
  }

  Routines routines = *test::baseline_machine(1).routines;
  Machine machine{.routines = &routines, .threads = 2};
  std::unique_ptr<Backend> backend = make_backend(machine);
  Settings settings;
  Network net;
};

TEST_F(Packing, HappensOnceForAllShapesAndThreads) {
  ASSERT_NE(run_alone(1, 1).kernels, run_alone(30, 30).kernels);
  Engine engine(net.graph, settings, *backend);
  {
    std::vector<std::jthread> callers;
    for (const int64_t width : {1, 8, 30}) {
      callers.emplace_back([&, width] {
        for (int64_t height = 1; height <= 40; ++height) run(engine, height, width);
      });
    }
  }
  EXPECT_EQ(packings(), 1);
}

TEST_F(Packing, ServesEveryShapeRightWhicheverCameFirst) {
  const int64_t sides[] = {1, 2, 4, 7, 12, 25};
  for (const int64_t first : sides) {
    Engine engine(net.graph, settings, *backend);
    run(engine, first, first);
    for (const int64_t side : sides) {
      EXPECT_LT(relative_error(run(engine, side, side).result, run_alone(side, side).result), 1e-4);
    }
  }
  EXPECT_EQ(packings(), std::ssize(sides));
}

TEST_F(Packing, IsDoneAgainForAShapeThatKeepsComingBackAndThenStays) {
  Engine engine(net.graph, settings, *backend);
  run(engine, 1, 1);
  const Call best = run_alone(30, 30);
  ASSERT_NE(run(engine, 30, 30).kernels, best.kernels);
  for (int turn = 0; turn < 100; ++turn) {
    EXPECT_LT(relative_error(run(engine, 30, 30).result, best.result), 1e-4);
    run(engine, 1, 1);  // It prefers the old layout, but loses less than the other shape gains.
  }
  EXPECT_EQ(run(engine, 30, 30).kernels, best.kernels);
  EXPECT_EQ(packings(), 2);
}

TEST_F(Packing, IsDoneAgainInTheEndEvenIfNoShapeComesBackSoon) {
  Engine engine(net.graph, settings, *backend);
  run(engine, 1, 1);
  const auto run_many = [&](int count) {
    // One more shape than the engine caches, so each of them is always new.
    for (int turn = 0; turn < count; ++turn) run(engine, 12 + turn % 33 / 6, 12 + turn % 33 % 6);
  };
  run_many(990);
  EXPECT_EQ(packings(), 1);
  run_many(99);
  EXPECT_TRUE(contains(run(engine, 12, 12).kernels, "winograd"));
}

TEST_F(Packing, FreesTheLayoutThatItReplaces) {
  const std::vector<float> values = net.random.floats(weight_count);
  const Weights weights{values.data(), channels * 9, 9};
  PackedWeights store(machine, settings);
  const std::weak_ptr<const Memory> first = store.select(0, problem_at(1), weights).packed;
  EXPECT_GE(first.lock()->size(), weight_count * float_bytes);
  {
    const PackedWeights::Selection large = store.select(0, problem_at(30), weights);
    EXPECT_EQ(large.packed, first.lock());
    EXPECT_TRUE(store.count_calls(large, 100));
    EXPECT_FALSE(first.expired());  // A run may still be using it.
  }
  EXPECT_TRUE(first.expired());
}

TEST_F(Packing, FollowsAPlanEvenIfThatNeedsASecondLayout) {
  settings.plan.entries[problem_at(9)].choice = {"winograd2", 3, 1};
  Engine engine(net.graph, settings, *backend);
  run(engine, 1, 1);
  for (int turn = 0; turn < 40; ++turn) {
    EXPECT_TRUE(contains(run(engine, 9, 9).kernels, "winograd2"));
  }
  EXPECT_EQ(packings(), 2);
}

TEST_F(Packing, ThatAPlanMadeServesOtherShapes) {
  settings.plan.entries[problem_at(9)].choice = {"winograd2", 3, 1};  // No proposal is this narrow.
  Engine engine(net.graph, settings, *backend);
  run(engine, 9, 9);
  EXPECT_LT(relative_error(run(engine, 20, 5).result, run_alone(20, 5).result), 1e-4);
  EXPECT_EQ(packings(), 1);
}

TEST_F(Packing, ForFixedShapesFreesTheOriginalWeightsAndNoOtherConstant) {
  const TensorId weights = net.graph.nodes[0].inputs[1];
  const TensorId twice_used = net.constant({channels, channels, 1, 1});
  const TensorId mixed = net.add("Conv", {net.graph.outputs[0], twice_used});
  net.add("Add", {mixed, net.add("Slice", {twice_used, net.integers({0}), net.integers({1})})});
  net.graph.tensors[net.input].shape = Shape{1, channels, 1, 1};
  settings.plan.entries[problem_at(30)].choice = {"winograd2", 3, 1};
  Engine engine(net.graph, settings, *backend);
  engine.prepare_fixed_shapes();
  EXPECT_TRUE(engine.graph().tensors[weights].data.empty());
  EXPECT_FALSE(engine.graph().tensors[twice_used].data.empty());

  // Declared shapes can be wrong, so others must still work.
  for (const int64_t side : {1, 29, 30}) {
    const Call expected = run_alone(side, side);
    for (int turn = 0; turn < 20; ++turn) {
      EXPECT_LT(relative_error(run(engine, side, side).result, expected.result), 1e-4);
    }
  }
  EXPECT_EQ(packings(), 1);
}

struct Workspace : testing::Test {
  static constexpr int64_t small = 1000;
  static constexpr int64_t large = 100'000;

  Workspace() { workspaces.add_group(); }

  // Returns whether the workspace was new.
  bool request(int64_t bytes) {
    const Workspaces::Borrowed memory = workspaces.borrow(bytes);
    size = memory->size();
    EXPECT_GE(size, bytes);
    return std::exchange(*memory->bytes(), std::byte{1}) == std::byte{0};
  }

  Workspaces workspaces{4 * small};
  int64_t size = 0;
};

TEST_F(Workspace, OfOneLargeRequestIsFreedByTheNextSmallOne) {
  for (int episode = 0; episode < 2; ++episode) {
    for (int turn = 0; turn < 20; ++turn) request(small);
    request(large);
    request(small);
    EXPECT_LT(size, large);
  }
}

TEST_F(Workspace, OfFrequentLargeRequestsIsKeptUntilTheyEnd) {
  int allocations = 0;
  for (int turn = 0; turn < 100; ++turn) allocations += request(turn % 5 == 0 ? large : small);
  EXPECT_LE(allocations, 3);
  for (int turn = 0; turn < 8; ++turn) request(small);
  EXPECT_LT(size, large);
}

TEST_F(Workspace, IsKeptForOneLargeGroupAmongManySmallOnes) {
  constexpr int groups = 30;
  for (int group = 1; group < groups; ++group) workspaces.add_group();
  int allocations = 0;
  for (int turn = 0; turn < 10 * groups; ++turn) {
    allocations += request(turn % groups == 0 ? large : small);
  }
  EXPECT_EQ(allocations, 1);
}

TEST_F(Workspace, ThatAConcurrentRunLeftIdleIsFreedToo) {
  const Memory* idle = nullptr;
  {
    const Workspaces::Borrowed first = workspaces.borrow(small);
    const Workspaces::Borrowed second = workspaces.borrow(large);
    idle = second.get();
  }
  request(small);
  EXPECT_EQ(idle->size(), 0);
}

}  // namespace
}  // namespace layerprof::engine::cpu
