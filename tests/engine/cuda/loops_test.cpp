// Our own kernels against the CPU engine, twice: their host-and-device functions as the host
// compiles them, and their PTX on the simulator.
#include "engine/cuda/loops.h"

#include "engine/cuda/schedule.h"
#include "engine/cuda/support.h"
#include "engine/random_problems.h"

namespace layerprof::engine::cuda {
namespace {

void run_item(const auto& kernel, int item) { kernel(item); }

void run_item(const PoolKernel& kernel, int item) {
  PoolKernel::Part whole = kernel.gather(item, 0);
  for (int sharer = 1; sharer < kernel.sharers; ++sharer) {
    kernel.join(whole, kernel.gather(item, sharer));
  }
  kernel.finish(item, whole);
}

template <typename Kernel>
bool run_if_named(const Launch& launch) {
  if (std::string_view(launch.code.name) != Kernel::name) return false;
  Kernel kernel;
  std::memcpy(&kernel, launch.argument.data(), sizeof kernel);
  for (int item = 0; item < kernel.items; ++item) run_item(kernel, item);
  return true;
}

// Follows a schedule in the host's memory.
std::vector<float> on_host(const graph::Graph& graph, const Shape& shape, Precision precision) {
  Program program = lower(graph, {{shape}});
  fuse(program);
  const Schedule schedule(std::move(program), {precision, h100}, {});
  std::vector<std::byte> block(schedule.device_bytes(), std::byte{0xff});
  std::vector<std::byte> constants = schedule.program_constants();
  const std::vector<std::byte*> buffers = schedule.buffer_addresses(block.data(), constants.data());
  std::byte* const mirror = block.data() + schedule.mirror_offset();
  const Schedule::Transfer upload = schedule.uploads().at(0);
  std::memcpy(mirror + upload.offset, Call(shape).values.data(), upload.bytes);
  for (const Schedule::Task& task : schedule.tasks()) {
    std::vector<std::byte> own = schedule.constants_of(task);
    for (const Launch& launch : schedule.launches_of(task, {buffers, own.data()})) {
      EXPECT_TRUE(run_if_named<DepthwiseKernel>(launch) || run_if_named<PoolKernel>(launch) ||
                  run_if_named<ElementwiseKernel>(launch) || run_if_named<ResampleKernel>(launch));
    }
  }
  const Schedule::Transfer download = schedule.downloads().at(0);
  std::vector<float> result(download.bytes / sizeof(float));
  std::memcpy(result.data(), mirror + download.offset, download.bytes);
  return result;
}

struct Loops : testing::Test {
  // `build` adds nodes after an image of this shape, which is channels-last in every other case.
  void check(int cases, const std::function<void(Network&, TensorId, const Shape&)>& build) {
    for (int seed = 1; seed <= cases; ++seed) {
      Network net;
      test::Random& random = net.random = test::Random(seed * 7919);
      const Shape shape = {random.pick({1, 2}), random.pick({1, 3, 4, 8, 18, 36}),
                           random.between(3, 12), random.pick({4, 7, 8, 13})};
      const TensorId image =
          seed % 2 == 0 ? net.input
                        : net.add("MaxPool", {net.input}, {{"kernel_shape", Integers{1, 1}}});
      build(net, image, shape);
      SCOPED_TRACE("seed " + std::to_string(seed));
      compare(net.graph, shape);
    }
  }

  void compare(const graph::Graph& graph, const Shape& shape) {
    const std::vector<float> expected = on_processor(graph, shape);
    for (const auto& gpu : gpus) {
      const double most_error = gpu->precision() == Precision::fp16 ? 4e-3 : 1e-5;
      EXPECT_LT(relative_error(on_host(graph, shape, gpu->precision()), expected), most_error);
      EXPECT_LT(relative_error(run_on(*gpu, graph, shape).result, expected), most_error);
    }
  }

  std::unique_ptr<Gpu> gpus[2] = {make_backend({0, Precision::tf32}),
                                  make_backend({0, Precision::fp16})};
};

TEST_F(Loops, Activations) {
  check(60, [](Network& net, TensorId image, const Shape& shape) {
    add_random_activation(net, net.add("Mul", {image, net.constant({}, {6})}), shape[1]);
  });
}

TEST_F(Loops, ArithmeticBroadcastsAlongAnyAxes) {
  check(60, [](Network& net, TensorId image, Shape shape) {
    for (int64_t& size : shape) size = net.random.one_in(2) ? 1 : size;
    const TensorId above_one = net.add("Add", {net.constant(shape), net.constant({}, {2.5F})});
    const std::array ops = {"Add", "Sub", "Mul", "Div", "PRelu"};
    net.add(ops[net.random.between(0, 4)], {image, above_one});
  });
}

TEST_F(Loops, BatchNorm) {
  check(8, [](Network& net, TensorId image, const Shape& shape) {
    const Shape each = {shape[1]};
    net.add("BatchNormalization",
            {image, net.constant(each), net.constant(each), net.constant(each),
             net.constant(each, std::vector<float>(shape[1], 0.7F))});
  });
}

TEST_F(Loops, Pools) {
  check(60, [](Network& net, TensorId image, const Shape& /*shape*/) {
    test::Random& random = net.random;
    const Integers kernel = {random.between(2, 3), random.between(2, 4)};
    const auto pad = [&] { return random.between(0, 1); };
    net.add(random.one_in(3) ? "MaxPool" : "AveragePool", {image},
            {{"kernel_shape", kernel},
             {"strides", Integers{random.between(1, 3), random.between(1, 3)}},
             {"pads", Integers{pad(), pad(), pad(), pad()}},
             {"ceil_mode", random.between(0, 1)},
             {"count_include_pad", random.between(0, 1)}});
  });
}

TEST_F(Loops, GlobalPoolsShareTheirWindows) {
  for (const char* const op : {"GlobalAveragePool", "GlobalMaxPool"}) {
    for (const Shape& shape : {Shape{2, 6, 7, 7}, Shape{1, 8, 60, 61}, Shape{1, 70, 5, 3}}) {
      Network net;
      net.add(op, {net.add("Relu", {net.input})});
      compare(net.graph, shape);
    }
  }
}

TEST_F(Loops, Sums) {
  check(16, [](Network& net, TensorId image, const Shape& /*shape*/) {
    const Integers axes =
        net.random.one_in(2) ? Integers{net.random.between(0, 3)} : Integers{1, 3};
    net.add("ReduceSum", {image, net.integers(axes)});
  });
}

TEST_F(Loops, Resize) {
  check(24, [](Network& net, TensorId image, const Shape& /*shape*/) {
    const auto scale = [&] { return static_cast<float>(net.random.pick({2, 3, 5, 8})) / 4; };
    net.add("Resize", {image, graph::no_tensor, net.constant({4}, {1, 1, scale(), scale()})},
            {{"mode", std::string(net.random.one_in(2) ? "linear" : "nearest")}});
  });
}

TEST_F(Loops, ConcatOfSlices) {
  check(40, [](Network& net, TensorId image, const Shape& shape) {
    const int64_t axis = net.random.between(0, 3);
    const TensorId part = net.add(
        "Slice", {image, net.integers({net.random.between(0, shape[axis] - 1)}), net.integers({99}),
                  net.integers({axis}), net.integers({net.random.between(1, 2)})});
    net.add("Concat", {part, image, part}, {{"axis", axis}});
  });
}

TEST_F(Loops, DepthToSpaceAndTranspose) {
  check(24, [](Network& net, TensorId image, const Shape& shape) {
    const int64_t side = shape[1] % 9 == 0 ? 3 : shape[1] % 4 == 0 ? 2 : 1;
    const TensorId larger =
        net.add("DepthToSpace", {image},
                {{"blocksize", side}, {"mode", std::string(net.random.one_in(2) ? "DCR" : "CRD")}});
    if (net.random.one_in(2)) net.add("Transpose", {larger}, {{"perm", Integers{3, 0, 2, 1}}});
  });
}

TEST_F(Loops, DepthwiseWithAllThatFuses) {
  test::Random random(3);
  for (uint32_t seed = 1; seed <= 60;) {
    const ConvShape problem = cpu::random_shapes(random, quad_size);
    if (!problem.is_depthwise() || problem.output_pixels() == 0) continue;
    SCOPED_TRACE(FloatConv{problem}.key());
    compare(fused_convolution(problem, seed++), input_shape_of(problem));
  }
}

TEST(JoinSplits, AddsThePartsAndFinishesThem) {
  // Two splits of two pixels of five channels, which are padded to two quads.
  std::array<Quad, 8> parts{};
  for (size_t index = 0; index < parts.size(); ++index)
    parts[index] = splat(static_cast<float>(index));
  const std::array<Quad, 2> bias = {Quad{{-9, 0, 1, 2}}, splat(10)};
  std::vector<float> output(10);
  const JoinSplitsKernel kernel{
      4,
      2,
      2,
      parts.data(),
      {2, 5, bias.data(), nullptr, curve_of(Activation::relu()), {}, {output.data()}}};
  for (int item = 0; item < kernel.items; ++item) kernel(item);
  EXPECT_EQ(output, (std::vector<float>{0, 4, 5, 6, 16, 0, 8, 9, 10, 20}));
}

TEST(Curves, KeepANaNAndSaturateFarOut) {
  using Kind = Activation::Kind;
  for (const auto& [kind, low, high] : {std::tuple(Kind::sigmoid, 0.0F, 1.0F),
                                        {Kind::tanh, -1, 1},
                                        {Kind::silu, 0, 1e30},
                                        {Kind::clamp, 0.25, 0.5},
                                        {Kind::hard_swish, 0, 1e30},
                                        {Kind::leaky, -0.25e30, 1e30}}) {
    Quad quads[1] = {{{NAN, -1e30F, 1e30F, 0}}};
    activate(curve_of({kind, 0.25F, 0.5F}), splat(0.25F), quads);
    EXPECT_TRUE(std::isnan(quads[0][0]));
    EXPECT_EQ(quads[0][1], low);
    EXPECT_EQ(quads[0][2], high);
  }
}

}  // namespace
}  // namespace layerprof::engine::cuda
