// Every row of the kernel list, under every instruction set, against the definition.
#include "engine/cpu/convolution.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "engine/support.h"
#include "tune/reference.h"

namespace layerprof::engine::cpu {
namespace {

using test::Random;

WindowAxis random_axis(Random& random, int64_t kernel, bool may_stride) {
  WindowAxis axis{.input = random.one_in(4) ? random.between(1, 3) : random.between(4, 19),
                  .kernel = kernel,
                  .stride = may_stride ? random.pick({1, 1, 2, 2, 3}) : 1,
                  .dilation = random.pick({1, 1, 1, 2, 3})};
  axis.pad_before = random.between(0, axis.span());
  axis.pad_after = random.between(0, axis.span());
  axis.output = axis.whole_windows();
  return axis;
}

// Draws until the kernel applies. Channels mostly fill no vector, padding is uneven and may exceed
// the window, and a quarter of the sides are at most 3.
ConvProblem random_problem(Random& random, const Kernel& kernel, const Routines& routines) {
  while (true) {
    ConvProblem problem{.batch = random.pick({1, 1, 2})};
    const int64_t side = random.pick({1, 3, 3, 3, 5, 7});
    const bool may_stride = random.one_in(2);
    problem.y = random_axis(random, random.one_in(4) ? random.between(1, 4) : side, may_stride);
    problem.x = random_axis(random, random.one_in(4) ? random.between(1, 4) : side, may_stride);
    if (random.one_in(4)) {
      problem.groups = problem.in_channels = problem.out_channels = random.between(1, 50);
    } else {
      problem.groups = random.pick({1, 1, 1, 2, 3, 4});
      problem.in_channels = problem.groups * random.between(1, random.pick({4, 20, 40}));
      problem.out_channels = problem.groups * random.between(1, random.pick({3, 9, 33, 70}));
      if (random.one_in(4))
        problem.out_channels = problem.groups * routines.lanes * random.between(1, 5);
    }
    if (problem.output_pixels() > 0 && problem.flops() < 4e6 &&
        make_convolution(problem, {std::string(kernel.name), 7, 1}, routines)) {
      return problem;
    }
  }
}

// Half are the tuner's own proposals; the others are whatever a plan file could hold.
Choice random_choice(Random& random, const Kernel& kernel, const ConvProblem& problem,
                     const Machine& machine) {
  const std::vector<Candidate> proposed = kernel.propose(kernel, problem, machine);
  if (!proposed.empty() && random.one_in(2))
    return proposed[random.between(0, std::ssize(proposed) - 1)].choice;
  while (true) {
    Choice choice{std::string(kernel.name),
                  random.between(1, 9),
                  random.between(1, 5),
                  random.pick({1, 2, 5, 13, 40, INT32_MAX}),
                  random.pick({1, 2, 3, INT32_MAX}),
                  random.pick({1, 1, 2, 3, INT32_MAX})};
    if (make_convolution(problem, choice, *machine.routines)) return choice;
  }
}

Activation random_activation(Random& random, int64_t channels) {
  const auto kind = static_cast<Activation::Kind>(random.between(0, 8));
  if (kind == Activation::Kind::clamp) return {kind, -0.5F, 2};
  return {kind, 0.3F, 0.4F, random.floats(channels)};
}

double activate(const Activation& activation, int64_t channel, double x) {
  using Kind = Activation::Kind;
  const double gate = std::clamp(activation.alpha * x + activation.beta, 0.0, 1.0);
  switch (activation.kind) {
    case Kind::none:
      return x;
    case Kind::clamp:
      return std::clamp<double>(x, activation.alpha, activation.beta);
    case Kind::leaky:
      return x < 0 ? activation.alpha * x : x;
    case Kind::leaky_slopes:
      return x < 0 ? activation.slopes[channel] * x : x;
    case Kind::sigmoid:
      return 1 / (1 + std::exp(-x));
    case Kind::silu:
      return x / (1 + std::exp(-x));
    case Kind::hard_sigmoid:
      return gate;
    case Kind::hard_swish:
      return x * gate;
    case Kind::tanh:
      return std::tanh(x);
  }
  return x;
}

// What a kernel may read beyond the values, and all its scratch, is NaN: it must not be used.
Memory poisoned(Memory memory) {
  std::fill_n(memory.floats(), memory.size() / float_bytes,
              std::numeric_limits<float>::quiet_NaN());
  return memory;
}

Memory random_memory(Random& random, int64_t count) {
  Memory memory = poisoned(allocate_floats(count));
  random.fill({memory.floats(), static_cast<size_t>(count)});
  return memory;
}

void check_one_case(const Kernel& kernel, const Routines& routines, uint32_t seed) {
  Random random(seed);
  const ConvProblem problem = random_problem(random, kernel, routines);
  const Machine machine{.routines = &routines, .threads = static_cast<int>(random.between(1, 3))};
  const Choice choice = random_choice(random, kernel, problem, machine);
  const auto convolution = make_convolution(problem, choice, routines);
  ASSERT_NE(convolution, nullptr) << to_text(problem) << ": " << to_text(choice);

  const int64_t count = problem.output_pixels() * problem.out_channels;
  const Memory input = random_memory(random, problem.input_pixels() * problem.in_channels);
  const Memory bias = random_memory(random, problem.out_channels);
  const std::vector<float> weights = random.floats(problem.weight_count());
  const std::vector<float> residual = random.floats(random.one_in(2) ? count : 0);
  const Activation activation = random_activation(random, problem.out_channels);
  const Memory packed(convolution->packed_floats() * float_bytes);
  convolution->pack({weights.data(), problem.group_inputs() * problem.taps(), problem.taps()},
                    packed.floats());
  const Memory scratch = poisoned(Memory(machine.threads * convolution->scratch_bytes()));
  const Memory output = poisoned(allocate_floats(count));
  convolution->run({input.floats(), packed.floats(), bias.floats(),
                    residual.empty() ? nullptr : residual.data(), &activation, output.floats()},
                   {random.one_in(4) ? test::one_thread() : test::fresh_threads(), machine.threads,
                    scratch.bytes(), convolution->scratch_bytes()});

  const double tolerance = (kernel.name == "winograd6" ? 5e-5 : 1e-5) *
                           std::sqrt(static_cast<double>(problem.group_inputs() * problem.taps()));
  for (int64_t index = 0; index < count; ++index) {
    const int64_t channel = index % problem.out_channels;
    const double sum = tune::reference_output(problem, input.floats(), weights.data(), index) +
                       bias.floats()[channel] + (residual.empty() ? 0 : residual[index]);
    ASSERT_NEAR(output.floats()[index], activate(activation, channel, sum), tolerance)
        << to_text(problem) << ": " << to_text(choice) << ", at " << index;
  }
  EXPECT_TRUE(std::isnan(output.floats()[count])) << "It wrote past the end of its output.";
}

TEST(Convolution, EveryKernelAgreesWithTheDefinition) {
  for (const Routines* const routines : supported_routines()) {
    for (const Kernel* const kernel : kernel_list()) {
      for (uint32_t seed = 1; seed <= 150; ++seed) {
        SCOPED_TRACE(testing::Message() << routines->name << ", seed " << seed);
        ASSERT_NO_FATAL_FAILURE(check_one_case(*kernel, *routines, seed * 7919));
      }
    }
  }
}

TEST(Convolution, TheDefinitionGivesAWorkedExample) {
  // [1 2; 3 4] under the filter [10 20; 30 40], with one row and column of zeros before it.
  const WindowAxis axis{.input = 2, .output = 2, .kernel = 2, .pad_before = 1};
  const ConvProblem problem{.y = axis, .x = axis};
  const float input[] = {1, 2, 3, 4};
  const float weights[] = {10, 20, 30, 40};
  const double expected[] = {40, 110, 140, 300};
  for (int index = 0; index < 4; ++index) {
    EXPECT_EQ(tune::reference_output(problem, input, weights, index), expected[index]);
  }
}

TEST(Convolution, ChoicesThatCannotWorkAreRefused) {
  const Routines& routines = *supported_routines().front();
  const ConvProblem strided = *parse_problem("f32 1x8x9x9 to 8 k3x3 s2x2 d1x1 p1,1,1,1 g1");
  EXPECT_NE(make_convolution(strided, {"direct", 4, 1}, routines), nullptr);
  for (const Choice& choice : std::vector<Choice>{{"winograd4", 4, 1},
                                                  {"depthwise", 7, 1},
                                                  {"magic", 4, 1},
                                                  {"direct", 8, 4},
                                                  {"direct", 99, 1},
                                                  {"direct", 4, 1, 0}}) {
    EXPECT_EQ(make_convolution(strided, choice, routines), nullptr) << to_text(choice);
  }
}

TEST(Convolution, TheDefaultAlgorithmSuitsTheProblem) {
  const Machine machine{.routines = supported_routines().front()};
  const auto algorithm = [&](std::string_view problem) {
    return propose_candidates(*parse_problem(problem), machine).front().choice.algorithm;
  };
  EXPECT_TRUE(algorithm("f32 1x96x40x40 to 96 k3x3 s1x1 d1x1 p1,1,1,1 g1").starts_with("winograd"));
  EXPECT_EQ(algorithm("f32 1x96x40x40 to 96 k3x3 s1x1 d1x1 p1,1,1,1 g96"), "depthwise");
  EXPECT_EQ(algorithm("f32 1x3x90x90 to 48 k5x5 s2x2 d1x1 p2,2,2,2 g1"), "fewchannel");
}

}  // namespace
}  // namespace layerprof::engine::cpu
