// Every float kernel of the list, under every instruction set, against the definition.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "engine/problems/conv_reference.h"
#include "engine/random_problems.h"

namespace layerprof::engine::cpu {
namespace {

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
    default:
      return x;
  }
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

int64_t offset_groups_of(const FloatConv& /*problem*/) { return 0; }
int64_t offset_groups_of(const DeformableConv& problem) { return problem.offset_groups; }

// With `special` among the inputs, the outputs that it reaches must be what IEEE arithmetic makes
// of it, and the others must not be touched.
template <typename Kind>
void check_one_case(const Algorithm<Kind>& algorithm, const Routines& routines, const Kind& problem,
                    Random& random, std::optional<float> special) {
  const Machine machine = test::machines_with(routines)[random.between(0, 2)];
  const Choice choice = random_choice(random, algorithm, problem, machine);
  const auto convolution = make_kernel(problem, choice, routines);
  ASSERT_NE(convolution, nullptr) << problem.key() << ": " << to_text(choice);

  const int64_t count = problem.output_count();
  const int64_t offset_groups = offset_groups_of(problem);
  const Memory input = random_memory(random, problem.input_pixels() * problem.in_channels);
  if (special) input.floats()[random.between(0, problem.input_count() - 1)] = *special;
  const Memory bias = random_memory(random, problem.out_channels);
  const std::vector<float> weights = random.floats(problem.weight_count());
  const std::vector<float> residual = random.floats(random.one_in(2) ? count : 0);
  const Activation activation = random_activation(random, problem.out_channels);
  const Memory packed = pack_weights(
      *convolution, {weights.data(), problem.group_inputs() * problem.taps(), problem.taps()});
  // Offsets reach well outside the image, and some are whole numbers.
  const int64_t stride = 2 * offset_groups * problem.taps() + random.between(0, 3);
  const Memory offsets = random_memory(random, problem.output_pixels() * stride);
  const Memory mask = random_memory(random, problem.output_pixels() * stride);
  for (float& offset : std::span(offsets.floats(), problem.output_pixels() * stride)) {
    offset = std::round(offset * 16) * (random.one_in(20) ? 1e9F : 0.25F);
  }
  const Deformation deformation{offsets.floats(), stride,
                                random.one_in(3) ? nullptr : mask.floats(), stride};
  const Memory scratch = poisoned(Memory(machine.threads * convolution->scratch_bytes()));
  const Memory output = poisoned(allocate_floats(count));
  convolution->run(
      {input.floats(), packed.floats(), bias.floats(), residual.empty() ? nullptr : residual.data(),
       &activation, output.floats(), deformation},
      random_threads(random, machine.threads, scratch));

  const double tolerance = (algorithm.name == "winograd6" ? 5e-5 : 1e-5) *
                           std::sqrt(static_cast<double>(problem.group_inputs() * problem.taps()));
  for (int64_t index = 0; index < count; ++index) {
    const int64_t channel = index % problem.out_channels;
    const double sum = reference_output<const float*>(problem, input.floats(), weights.data(),
                                                      index, offset_groups, deformation) +
                       bias.floats()[channel] + (residual.empty() ? 0 : residual[index]);
    const double expected = activate(activation, channel, sum);
    const double actual = output.floats()[index];
    ASSERT_TRUE(std::isfinite(expected) ? std::abs(actual - expected) <= tolerance
                                        : !std::isfinite(actual))
        << problem.key() << ": " << to_text(choice) << ", at " << index << ": " << actual << " for "
        << expected;
  }
  EXPECT_TRUE(std::isnan(output.floats()[count])) << "It wrote past the end of its output.";
}

template <typename Kind>
void check_every_algorithm(uint32_t cases, const std::vector<std::optional<float>>& specials) {
  for (const Routines* const routines : supported_routines()) {
    for (const Algorithm<Kind>& algorithm : Kind::algorithms()) {
      for (uint32_t seed = 1; seed <= cases; ++seed) {
        SCOPED_TRACE(testing::Message() << routines->name << ", seed " << seed);
        Random random(seed * 7919);
        const std::optional<Kind> problem = random_problem(random, algorithm, *routines);
        ASSERT_TRUE(problem) << "random_problems.h draws no problem for " << algorithm.name;
        ASSERT_NO_FATAL_FAILURE(check_one_case(algorithm, *routines, *problem, random,
                                               specials[seed % specials.size()]));
      }
    }
  }
}

TEST(Convolution, EveryFloatKernelAgreesWithTheDefinition) {
  check_every_algorithm<FloatConv>(150, {std::nullopt});
  check_every_algorithm<DeformableConv>(150, {std::nullopt});
}

TEST(Convolution, AValueThatIsNotFiniteReachesOnlyTheWindowsThatHoldIt) {
  check_every_algorithm<FloatConv>(45, {INFINITY, -INFINITY, NAN});
}

TEST(Convolution, TheDefinitionGivesAWorkedExample) {
  // [1 2; 3 4] under the filter [10 20; 30 40], with one row and column of zeros before it.
  const WindowAxis axis{.input = 2, .output = 2, .kernel = 2, .pad_before = 1};
  const ConvShape problem{.y = axis, .x = axis};
  const float input[] = {1, 2, 3, 4};
  const float weights[] = {10, 20, 30, 40};
  const double expected[] = {40, 110, 140, 300};
  for (int index = 0; index < 4; ++index) {
    EXPECT_EQ(reference_output(problem, input, weights, index), expected[index]);
  }
}

TEST(Convolution, ChoicesThatCannotWorkAreRefused) {
  const Routines& routines = *supported_routines().front();
  const FloatConv strided = test::conv("f32 1x8x9x9 to 8 k3x3 s2x2 d1x1 p1,1,1,1 g1");
  EXPECT_NE(make_kernel(strided, {"direct", 4, 1}, routines), nullptr);
  for (const Choice& choice : std::vector<Choice>{{"winograd4", 4, 1},
                                                  {"depthwise", 7, 1},
                                                  {"magic", 4, 1},
                                                  {"direct", 8, 4},
                                                  {"direct", 99, 1},
                                                  {"direct", 4, 1, 0}}) {
    EXPECT_EQ(make_kernel(strided, choice, routines), nullptr) << to_text(choice);
  }
}

// Has the vectors and the register tiles of AVX-512, so that its defaults can be looked at on any
// processor. It cannot be run.
Routines wide_routines() {
  Routines routines = *supported_routines().back();
  routines.lanes = 16;
  for (int64_t vectors = 1; vectors <= most_tile_vectors; ++vectors) {
    for (int64_t rows = 1; rows <= most_tile_rows; ++rows) {
      const bool fits = (rows + 1) * vectors + 1 <= 32;
      routines.multiply[vectors - 1][rows - 1] = fits ? routines.multiply[0][0] : nullptr;
    }
  }
  return routines;
}

TEST(Convolution, TheDefaultAlgorithmSuitsTheProblemOnAnyMachine) {
  const Routines wide = wide_routines();
  std::vector<const Routines*> all(supported_routines().begin(), supported_routines().end());
  all.push_back(&wide);
  for (const Routines* const routines : all) {
    for (const Machine& machine : test::machines_with(*routines)) {
      SCOPED_TRACE(testing::Message() << routines->lanes << " lanes, " << machine.processor);
      const auto algorithm = [&](std::string_view key) {
        return propose_candidates(test::conv(key), machine).front().choice.algorithm;
      };
      EXPECT_TRUE(
          algorithm("f32 1x96x40x40 to 96 k3x3 s1x1 d1x1 p1,1,1,1 g1").starts_with("winograd"));
      EXPECT_EQ(algorithm("f32 1x96x40x40 to 96 k3x3 s1x1 d1x1 p1,1,1,1 g96"), "depthwise");
      EXPECT_EQ(algorithm("f32 1x3x90x90 to 48 k5x5 s2x2 d1x1 p2,2,2,2 g1"), "fewchannel");
    }
  }
}

}  // namespace
}  // namespace layerprof::engine::cpu
