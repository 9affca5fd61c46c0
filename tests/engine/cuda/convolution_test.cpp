// The tensor-core kernels, as they were compiled, on the simulator.
#include "engine/cuda/convolution.h"

#include <set>

#include "engine/cuda/graph.h"
#include "engine/cuda/stock.h"
#include "engine/cuda/support.h"
#include "engine/problems/conv_reference.h"
#include "engine/random_problems.h"
#include "platform/files.h"
#include "platform/text.h"
#include "tune/check_output.h"
#include "tune/gpu_bench.h"

namespace layerprof::engine::cuda {
namespace {

template <typename Element>
Memory upload(Stream& stream, const std::vector<float>& values) {
  const std::vector<Element> converted(values.begin(), values.end());
  return stream.upload(std::as_bytes(std::span(converted)));
}

// Our epilogue and the simulator were written from one reading of the layout of a product's
// fragments. CUTLASS's own epilogue was not.
TEST(Simulator, RunsCutlassAsItComes) {
  const ConvShape problem = test::conv("f32 1x40x7x6 to 24 k3x3 s1x1 d1x1 p1,1,1,1 g1");
  const cutlass::conv::Conv2dProblemSize size(1, 7, 6, 40, 24, 3, 3, 7, 6, 1, 1, 1, 1, 1, 1,
                                              cutlass::conv::Mode::kCrossCorrelation);
  test::Random random(1);
  const std::vector<float> input = random.floats(size.activation_size());
  const std::vector<float> weights = random.floats(size.filter_size());
  std::vector<float> channels_last(weights.size());
  for (size_t at = 0; at < weights.size(); ++at) {
    channels_last[at / 360 * 360 + at % 9 * 40 + at / 9 % 40] = weights[at];
  }
  std::vector<float> expected(size.output_size());
  for (int64_t at = 0; at < size.output_size(); ++at) {
    expected[at] = static_cast<float>(
        reference_output<const float*>(problem, input.data(), weights.data(), at));
  }

  const std::string image = read_file(STOCK_KERNELS);
  const auto device = std::make_shared<Device>(0);
  Stream stream(device);
  for (const bool is_half : {false, true}) {
    const auto send = is_half ? upload<__half> : upload<float>;
    const Memory operands[] = {send(stream, input), send(stream, channels_last),
                               upload<float>(stream, std::vector<float>(expected.size()))};
    const Memory result(device, Memory::Kind::pinned, operands[2].size());
    const stock::Call call = stock::prepare(is_half, size, operands[0].bytes(), operands[1].bytes(),
                                            operands[2].bytes());
    Launch launch({is_half ? "stock_fp16" : "stock_tf32", image.data(), 128, call.shared_bytes},
                  {1, 1, 1}, 0);
    const auto argument = std::as_bytes(std::span(call.argument));
    launch.argument.assign(argument.begin(), argument.end());
    Graph graph(device);
    graph.add_launch(launch);
    graph.add_download(result.bytes(), operands[2].bytes(), result.size());
    graph.run(stream);
    EXPECT_LT(relative_error({reinterpret_cast<float*>(result.bytes()), expected.size()}, expected),
              1e-3);
  }
}

TEST(Simulator, FaultsOnAnAddressThatIsMisalignedOrOutOfBounds) {
  const auto device = std::make_shared<Device>(0);
  Stream stream(device);
  const Memory memory(device, Memory::Kind::device, 64);
  const auto failure_at = [&](int64_t offset) -> std::string {
    Graph graph(device);
    graph.add_launch(
        launch_loop(JoinSplitsKernel{1,
                                     1,
                                     1,
                                     reinterpret_cast<Quad*>(memory.bytes() + offset),
                                     {.pixels = 1, .channels = 4, .output = {memory.bytes()}}}));
    try {
      graph.run(stream);
      return "";
    } catch (const Error& error) {
      return error.what();
    }
  };
  EXPECT_EQ(failure_at(48), "");
  EXPECT_TRUE(contains(failure_at(8), "misaligned"));
  EXPECT_TRUE(contains(failure_at(64), "outside the memory"));
}

// From a part of a tile to several, with any padding, strides, dilation and groups.
std::pair<ConvShape, Choice> random_case(test::Random& random, const Instance& instance,
                                         const Gpu& gpu, bool splits) {
  while (true) {
    ConvShape problem = cpu::random_shapes(random, column_group);
    if (instance.tile.has_few_channels)
      problem.in_channels = random.between(1, 4), problem.groups = 1;
    if (splits) problem.in_channels = random.between(65, 300), problem.groups = 1;
    if (random.one_in(6)) problem.in_channels *= 8;
    const Choice choice = choice_of(instance, splits ? random.between(2, 5) : 1);
    if (problem.output_pixels() > 0 && problem.flops() < 4e7 && gpu.accepts(problem, choice)) {
      return {problem, choice};
    }
  }
}

TEST(TensorCores, EachKernelAgreesWithTheProcessor) {
  std::set<std::string> kinds;
  test::Random random(11);
  const int cases = holds_all_images() ? 24 : 48;
  for (const Instance& instance : instance_list()) {
    const Tile& tile = instance.tile;
    const auto gpu = make_backend({0, tile.is_half ? Precision::fp16 : Precision::tf32});
    for (int index = 0; index < cases; ++index) {
      const bool splits = !tile.has_few_channels && index % 4 == 0;
      const auto [problem, choice] = random_case(random, instance, *gpu, splits);
      SCOPED_TRACE(FloatConv{problem}.key() + " by " + instance.code.name + ", " + to_text(choice));
      Settings settings;
      settings.plan.entries[FloatConv{problem}].choice = choice;
      const graph::Graph graph = fused_convolution(problem, random.between(1, INT32_MAX));
      const Call call = run_on(*gpu, graph, input_shape_of(problem), settings);
      ASSERT_TRUE(contains(call.kernels, kernel_name(problem, choice, {gpu->precision(), h100})));
      // The largest result may be clamped, where the sum's error is not.
      ASSERT_LT(relative_error(call.result, on_processor(graph, input_shape_of(problem))), 4e-3);

      const ChannelLayout layout(problem, gpu->precision());
      if (layout.groups > 1) kinds.insert("groups");
      if (layout.groups < problem.groups) kinds.insert("merged groups");
      if (layout.input_channels() > problem.in_channels) kinds.insert("padded input");
      if (layout.outputs % quad_size != 0) kinds.insert("broken quads");
      if (problem.output_pixels() > tile.rows && layout.outputs > tile.columns)
        kinds.insert("tiles");
    }
  }
  EXPECT_EQ(kinds.size(), 5);
}

// Truncation, which is what the hardware does by itself, would shrink the sum by 7e-4.
TEST(TensorCores, RoundToTf32WithoutBias) {
  Network net;
  std::vector<float> weights = net.random.floats(16 * 2048);
  for (float& weight : weights) weight = std::abs(weight);
  net.add("Conv", {net.add("Relu", {net.input}), net.constant({16, 2048, 1, 1}, weights)});
  const Shape shape = {1, 2048, 2, 2};
  EXPECT_LT(relative_error(run_on(*make_backend({}), net.graph, shape).result,
                           on_processor(net.graph, shape)),
            1e-4);
}

TEST(TensorCores, MultiplyMatricesWhereverTheyStart) {
  for (const Precision precision : precisions) {
    for (const int64_t is_transposed : {0, 1}) {
      Network net;
      const TensorId row = net.add("Slice", {net.add("Relu", {net.input}), net.integers({3}),
                                             net.integers({75}), net.integers({1})});
      net.add("Gemm",
              {row, net.constant(is_transposed != 0 ? Shape{10, 72} : Shape{72, 10}),
               net.constant({10})},
              {{"transB", is_transposed}, {"alpha", 0.5F}});
      EXPECT_LT(relative_error(run_on(*make_backend({0, precision}), net.graph, {1, 80}).result,
                               on_processor(net.graph, {1, 80})),
                2e-3);
    }
  }
}

TEST(GpuBench, TimesAndPassesEachCandidate) {
  for (const Precision precision : precisions) {
    const auto gpu = make_backend({0, precision});
    const std::vector<tune::Workload> workloads = {
        {test::conv("f32 1x3x9x9 to 10 k3x3 s2x2 d1x1 p1,1,1,1 g1")},
        {test::conv("f32 1x200x2x2 to 30 k1x1 s1x1 d1x1 p0,0,0,0 g1")},
        {test::conv("f32 2x6x5x5 to 6 k3x3 s1x1 d1x1 p1,1,1,1 g6")}};
    tune::GpuBench bench(workloads, *gpu);
    for (const auto& [problem, calls] : workloads) {
      for (const Choice& choice : bench.candidates(problem)) {
        EXPECT_GT(bench.time(problem, choice), 0);
        EXPECT_TRUE(bench.is_correct(problem, choice)) << to_text(choice);
      }
    }
  }
}

TEST(GpuBench, WouldNoticeAMissingProduct) {
  const FloatConv problem = test::conv("f32 1x512x3x3 to 8 k3x3 s1x1 d1x1 p1,1,1,1 g1");
  const auto sample = problem.make_sample();
  std::vector<float> result(problem.output_count());
  for (int64_t at = 0; at < std::ssize(result); ++at) {
    result[at] = static_cast<float>(sample->expected(at));
  }
  EXPECT_TRUE(tune::is_right_output(*sample, result, result, tune::gpu_tolerance(problem)));
  result[4] += 0.25F;  // The size of an average product.
  EXPECT_FALSE(tune::is_right_output(*sample, result, result, tune::gpu_tolerance(problem)));
}

}  // namespace
}  // namespace layerprof::engine::cuda
