// What is planned for a GPU: kernels, steps and buffers. Nothing here runs.
#include "engine/cuda/schedule.h"

#include "engine/cuda/candidates.h"
#include "engine/cuda/support.h"

namespace layerprof::engine::cuda {
namespace {

// The convolutions and the classifiers of the reference networks, from their architectures.
class ReferenceProblems {
 public:
  explicit ReferenceProblems(int64_t batch) : batch_(batch) {
    add(224, 1, 64, 5);
    for (const auto& [inputs, outputs] : {std::pair(64, 64), {64, 32}, {32, 9}}) {
      add(224, inputs, outputs, 3);
    }
    add_resnet(1);
    add_resnet(4);
    add_mobilenet();
  }

  std::map<std::string, ConvShape> problems;

 private:
  void add(int64_t side, int64_t inputs, int64_t outputs, int64_t kernel, int64_t stride = 1,
           int64_t groups = 1) {
    WindowAxis axis{side, 0, kernel, stride, 1, kernel / 2, kernel / 2};
    axis.output = axis.whole_windows();
    const ConvShape problem{batch_, inputs, outputs, groups, axis, axis};
    problems[FloatConv{problem}.key()] = problem;
  }

  void add_resnet(int64_t expansion) {
    add(224, 3, 64, 7, 2);
    int64_t inputs = 64;
    for (int64_t width = 64, side = 56; width <= 512; width *= 2) {
      for (const int64_t stride : {width == 64 ? 1 : 2, 1}) {
        const int64_t outputs = width * expansion;
        if (inputs != outputs) add(side, inputs, outputs, 1, stride);
        if (expansion > 1) add(side, inputs, width, 1);
        add(side, expansion > 1 ? width : inputs, width, 3, stride);
        side /= stride;
        add(side, width, outputs, expansion > 1 ? 1 : 3);
        inputs = outputs;
      }
    }
    add(1, inputs, 1000, 1);
  }

  void add_mobilenet() {
    add(224, 3, 32, 3, 2);
    int64_t inputs = 32;
    int64_t side = 112;
    for (const auto& [outputs, blocks, first_stride] : {std::tuple(16, 1, 1),
                                                        {24, 2, 2},
                                                        {32, 3, 2},
                                                        {64, 4, 2},
                                                        {96, 3, 1},
                                                        {160, 3, 2},
                                                        {320, 1, 1}}) {
      for (int block = 0; block < blocks; ++block) {
        const int64_t hidden = outputs == 16 ? inputs : 6 * inputs;
        const int64_t stride = block == 0 ? first_stride : 1;
        if (hidden != inputs) add(side, inputs, hidden, 1);
        add(side, hidden, hidden, 3, stride, hidden);
        add(side /= stride, hidden, outputs, 1);
        inputs = outputs;
      }
    }
    add(7, 320, 1280, 1);
    add(1, 1280, 1000, 1);
  }

  int64_t batch_;
};

const Instance& instance_of(const Choice& choice, Precision precision) {
  return *std::ranges::find_if(instance_list(), [&](const Instance& instance) {
    return instance.tile.is_half == (precision == Precision::fp16) &&
           choice_of(instance, choice.channel_split) == choice;
  });
}

void check_candidates(const ConvShape& problem, const Target& target) {
  const std::vector<Choice> candidates = propose_candidates(problem, target);
  ASSERT_FALSE(candidates.empty());
  if (problem.is_depthwise()) return;
  const ChannelLayout layout(problem, target.precision);
  for (const Choice& choice : candidates) {
    const auto size = cutlass_size(problem, layout, choice.channel_split);
    const Instance& instance = instance_of(choice, target.precision);
    EXPECT_TRUE(instance.can_implement(size)) << to_text(choice);
    EXPECT_LE(instance.code.shared_bytes, target.capacity.shared_bytes);
    // Only the first layers' inputs need padding, and only ESPCN's last output and the classes.
    EXPECT_EQ(size.C, std::max<int64_t>(problem.in_channels, 4));
    EXPECT_EQ(size.K, round_up(problem.out_channels, 16));
    EXPECT_EQ(size.N, problem.batch);
    EXPECT_EQ(size.stride_h, problem.y.stride);
    EXPECT_EQ(size.stride_w, problem.x.stride);
    EXPECT_EQ(size.P, (size.H + 2 * size.pad_h - size.R) / size.stride_h + 1);
    EXPECT_EQ(size.Q, (size.W + 2 * size.pad_w - size.S) / size.stride_w + 1);
  }
}

TEST(Candidates, CutlassCanImplementEachConvolutionOfTheReferenceNetworks) {
  constexpr Capacity rtx3060{28, 99 << 10, 3 << 20};
  for (const int64_t batch : {1, 16}) {
    const auto problems = ReferenceProblems(batch).problems;
    EXPECT_EQ(problems.size(), 66);  // As many distinct ones as the exported models have.
    for (const auto& [text, problem] : problems) {
      SCOPED_TRACE(text);
      for (const Precision precision : precisions) {
        for (const Capacity& capacity : {h100, rtx3060})
          check_candidates(problem, {precision, capacity});
      }
    }
  }
}

TEST(Candidates, CutlassRefusesChannelsThatAreNotPadded) {
  const ConvShape problem = test::conv("f32 1x3x224x224 to 9 k7x7 s2x2 d1x1 p3,3,3,3 g1");
  for (const Precision precision : precisions) {
    const Instance& instance =
        instance_of(propose_candidates(problem, {precision, h100}).at(0), precision);
    const auto padded = cutlass_size(problem, {problem, precision}, 1);
    EXPECT_TRUE(instance.can_implement(padded));
    auto size = padded;
    size.C = 3;
    EXPECT_FALSE(instance.can_implement(size));
    size = padded;
    size.K = 9;
    EXPECT_FALSE(instance.can_implement(size));
  }
}

TEST(Candidates, SplitSmallMapsAndNotLargeOnes) {
  const auto usual = [](std::string_view text) {
    return propose_candidates(test::conv(text), {Precision::tf32, h100}).at(0);
  };
  EXPECT_GT(usual("f32 1x512x7x7 to 512 k3x3 s1x1 d1x1 p1,1,1,1 g1").channel_split, 1);
  EXPECT_EQ(usual("f32 16x64x56x56 to 64 k3x3 s1x1 d1x1 p1,1,1,1 g1").channel_split, 1);
}

TEST(Candidates, APlanCannotAskForWhatWouldFail) {
  const ConvShape problem = test::conv("f32 1x64x7x7 to 64 k3x3 s1x1 d1x1 p1,1,1,1 g1");
  const Target target{Precision::tf32, h100};
  EXPECT_TRUE(accepts(problem, *parse_choice("gemm tile 64x64 block 32x4 split 2"), target));
  EXPECT_FALSE(accepts(problem, *parse_choice("gemm tile 64x64 block 32x4 split 2"),
                       {Precision::tf32, {132, 48 << 10}}));
  for (const char* const text :
       {"gemm tile 64x64 block 32x4 split 3", "gemm tile 64x64 block 32x4 split 0",
        "gemm tile 64x64 block 64x4 split 1", "few_channel tile 128x64 block 16x3 split 1",
        "depthwise tile 1x1 block 1x1 split 1", "winograd4 tile 6x2 block 24x4 split 1"}) {
    EXPECT_FALSE(accepts(problem, *parse_choice(text), target)) << text;
  }
}

struct Planned {
  Planned(graph::Graph network, const Shape& shape, Precision precision, bool fuses = true)
      : graph(std::move(network)),
        schedule(program_of(graph, shape, fuses), {precision, h100}, {}) {}

  static Program program_of(const graph::Graph& graph, const Shape& shape, bool fuses) {
    Program program = lower(graph, {{shape}});
    if (fuses) fuse(program);
    return program;
  }

  std::string ops() const {
    std::string text;
    for (const StepLabel& label : schedule.labels()) text += label.op + ' ';
    return text;
  }

  graph::Graph graph;
  Schedule schedule;
};

graph::Graph espcn() {
  Network net;
  TensorId last = net.add("Relu", {net.conv(net.input, 1, 64, 5)});
  last = net.add("Relu", {net.conv(last, 64, 64)});
  last = net.add("Relu", {net.conv(last, 64, 32)});
  net.add("DepthToSpace", {net.conv(last, 32, 9)},
          {{"blocksize", int64_t{3}}, {"mode", std::string("CRD")}});
  return net.graph;
}

TEST(Schedule, EspcnIsSixKernelsBetweenTwoCopies) {
  const Shape shape = {1, 1, 224, 224};
  EXPECT_EQ(Planned(espcn(), shape, Precision::tf32).ops(),
            "MemcpyToPinned MemcpyFromHost Reorder Conv Conv Conv Conv DepthToSpace MemcpyToHost "
            "GraphLaunch MemcpyFromPinned ");
  EXPECT_EQ(Planned(espcn(), shape, Precision::tf32, false).ops(),
            "MemcpyToPinned MemcpyFromHost Reorder Conv Relu Conv Relu Conv Relu Conv DepthToSpace "
            "MemcpyToHost GraphLaunch MemcpyFromPinned ");
}

TEST(Schedule, EspcnNeedsItsTwoLargestMapsAndItsEnds) {
  constexpr int64_t pixels = 224 * 224;
  for (const Precision precision : precisions) {
    const Planned planned(espcn(), {1, 1, 224, 224}, precision);
    const Schedule& schedule = planned.schedule;
    const int64_t map_bytes = 64 * pixels * (precision == Precision::fp16 ? 2 : 4);
    EXPECT_EQ(schedule.mirror_offset(), 2 * (map_bytes + buffer_slack_bytes));
    EXPECT_EQ(schedule.pinned_bytes(), (1 + 9) * pixels * 4);
    EXPECT_EQ(schedule.device_bytes(), schedule.mirror_offset() + schedule.pinned_bytes());
    EXPECT_EQ(schedule.tasks()[1].step->inputs[0].shape, (Shape{1, 4, 224, 224}));
  }
}

TEST(Schedule, NoBufferIsOverwrittenWhileItIsNeeded) {
  for (const Precision precision : precisions) {
    const Planned planned(mixed_network(), {2, 3, 11, 10}, precision);
    const Schedule& schedule = planned.schedule;
    std::vector<std::byte> block(schedule.device_bytes());
    const std::vector<std::byte*> addresses = schedule.buffer_addresses(block.data(), block.data());
    std::vector<BufferId> owners(block.size(), -1);  // Of each byte.
    const auto bytes_of = [&](const View& view) {
      const int64_t start = addresses[view.buffer] - block.data();
      const int64_t bytes = schedule.program().buffers[view.buffer].bytes;
      EXPECT_EQ(start % 128, 0);
      EXPECT_LE(start + bytes, schedule.scratch_offset());
      return std::span(owners).subspan(start, bytes);
    };
    std::ranges::fill(bytes_of({.buffer = 0}), 0);
    for (const Schedule::Task& task : schedule.tasks()) {
      std::ranges::fill(bytes_of(task.step->output), task.step->output.buffer);
      for (const View& input : task.step->inputs) {
        EXPECT_EQ(std::ranges::count(bytes_of(input), input.buffer), bytes_of(input).size());
      }
    }
  }
}

TEST(Schedule, PadsASharedInputOnce) {
  Network net;
  net.add("Add", {net.conv(net.input, 6, 8), net.conv(net.input, 6, 8, 1)});
  EXPECT_EQ(Planned(net.graph, {1, 6, 5, 5}, Precision::tf32).ops(),
            "MemcpyToPinned MemcpyFromHost Reorder Reorder Conv Conv Reorder MemcpyToHost "
            "GraphLaunch MemcpyFromPinned ");
}

TEST(Schedule, TakesALargeBatchInSeveralLaunches) {
  // Each 64-channel map is 3.3 GB.
  const Planned planned(espcn(), {16, 1, 896, 896}, Precision::tf32);
  const Schedule& schedule = planned.schedule;
  const std::vector<std::byte*> addresses = schedule.buffer_addresses(nullptr, nullptr);
  const Schedule::Task& second = schedule.tasks()[2];
  int64_t image = 0;
  const std::vector<Launch> launches = schedule.launches_of(second, {addresses});
  for (const Launch& launch : launches) {
    GemmOperands operands;
    std::memcpy(&operands, launch.argument.data(), sizeof operands);
    EXPECT_TRUE(instance_of(second.choice, Precision::tf32).can_implement(operands.size));
    const int64_t offset = image * 896 * 896 * 64 * 4;
    EXPECT_EQ(operands.input, addresses[second.step->inputs[0].buffer] + offset);
    EXPECT_EQ(operands.finish.output.data, addresses[second.step->output.buffer] + offset);
    EXPECT_EQ(operands.finish.pixels, operands.size.N * 896 * 896);
    image += operands.size.N;
  }
  EXPECT_EQ(launches.size(), 2);
  EXPECT_EQ(image, 16);
}

TEST(Schedule, RefusesWhatItCannotIndex) {
  for (const Shape& shape : {Shape{64, 1, 896, 896}, Shape{1, 1, 4096, 4096}}) {
    try {
      const Planned planned(espcn(), shape, Precision::fp16);
      ADD_FAILURE();
    } catch (const Error& error) {
      EXPECT_TRUE(std::string_view(error.what()).ends_with("engine's 32-bit indices"));
    }
  }
}

}  // namespace
}  // namespace layerprof::engine::cuda
