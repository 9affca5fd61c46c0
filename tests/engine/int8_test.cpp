// Every integer kernel of the list, under every instruction set, against plain integer arithmetic.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "engine/cpu/int8/requantisation.h"
#include "engine/random_problems.h"

namespace layerprof::engine::cpu {
namespace {

using graph::ElementType;
using Bytes = std::vector<uint8_t>;

// A convolution's step with its data, and what it must give.
struct Case {
  Case(const IntegerConv& shapes, uint8_t input_zero, bool has_signed_weights) : problem(shapes) {
    const int32_t middle = has_signed_weights ? 0 : 128;
    const auto channels = static_cast<size_t>(problem.out_channels);
    work.shape = problem;
    work.weights = {.output_stride = problem.group_inputs() * problem.taps(),
                    .input_stride = problem.taps(),
                    .type = has_signed_weights ? ElementType::int8 : ElementType::uint8,
                    .integer = {input_zero, std::vector<int32_t>(channels, middle),
                                std::vector<int32_t>(channels), std::vector<float>(channels, 1)}};
    work.bias.resize(channels);
    input.resize(problem.input_pixels() * problem.in_channels);
    weights.resize(problem.weight_count());
  }

  int64_t count() const { return problem.output_pixels() * problem.out_channels; }

  int64_t sum_at(int64_t index) const {
    const IntegerTerms& terms = work.weights.integer;
    const int64_t channel = index % problem.out_channels;
    const int64_t pixel = index / problem.out_channels;
    const int64_t line = pixel / problem.x.output;
    const int64_t inputs = problem.group_inputs();
    const int64_t taps = problem.taps();
    const int32_t zero = terms.zeros[channel];
    int64_t sum = terms.bias[channel];
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t row =
          problem.y.start(line % problem.y.output) + tap / problem.x.kernel * problem.y.dilation;
      const int64_t column =
          problem.x.start(pixel % problem.x.output) + tap % problem.x.kernel * problem.x.dilation;
      if (!problem.y.contains(row) || !problem.x.contains(column)) continue;
      const int64_t at =
          (line / problem.y.output * problem.y.input + row) * problem.x.input + column;
      const uint8_t* const values =
          &input[at * problem.in_channels + channel / problem.group_outputs() * inputs];
      const uint8_t* const filter = &weights[channel * inputs * taps + tap];
      for (int64_t other = 0; other < inputs; ++other) {
        const int32_t byte = filter[other * taps];
        const int32_t weight =
            work.weights.type == ElementType::int8 && byte >= 128 ? byte - 256 : byte;
        sum += (values[other] - terms.input_zero) * (weight - zero);
      }
    }
    return sum;
  }

  float result_at(int64_t index) const {
    const int64_t channel = index % problem.out_channels;
    const Encoding& own = work.residual ? work.residual->addend : output;
    const float value =
        std::fma(static_cast<float>(sum_at(index)),
                 work.weights.integer.scales[channel] / own.scale, work.bias[channel] / own.scale);
    const bool clamps = activation.kind == Activation::Kind::clamp;
    if (!output.is_quantised()) {
      return clamps ? std::clamp(value, activation.alpha, activation.beta) : value;
    }
    const auto byte_of = [](float level, int32_t zero) {
      return std::clamp(std::nearbyint(level) + static_cast<float>(zero), 0.0F, 255.0F);
    };
    float byte = byte_of(value, own.zero);
    if (work.residual) byte = byte_of(added(byte, residual[index]), 0);
    if (!clamps) return byte;
    return std::clamp(byte, byte_of(activation.alpha / output.scale, output.zero),
                      byte_of(activation.beta / output.scale, output.zero));
  }

  float added(float first, float second) const {
    Encoding left = work.residual->addend;
    Encoding right = residual_encoding;
    if (work.residual->is_first) {
      std::swap(first, second);
      std::swap(left, right);
    }
    const float a = left.scale / output.scale;
    const float b = right.scale / output.scale;
    const float zeros =
        std::fma(a, static_cast<float>(left.zero), b * static_cast<float>(right.zero));
    return std::fma(first, a, std::fma(second, b, static_cast<float>(output.zero) - zeros));
  }

  IntegerConv problem;
  Convolve work;
  Bytes input;
  Bytes weights;
  Bytes residual;
  Encoding residual_encoding;
  Encoding output;
  Activation activation;
};

// What a kernel may read beyond its input, and all its scratch, holds this.
constexpr std::byte poison{0xEE};

Memory poisoned(int64_t bytes) {
  Memory memory(bytes);
  std::fill_n(memory.bytes(), bytes, poison);
  return memory;
}

void check(Case data, const Algorithm<IntegerConv>& algorithm, const Routines& routines,
           Random& random) {
  const Machine machine = test::machines_with(routines)[random.between(0, 2)];
  const Choice choice = random_choice(random, algorithm, data.problem, machine);
  const auto convolution = make_kernel(data.problem, choice, routines);
  ASSERT_NE(convolution, nullptr);
  data.work.weights.data = data.weights.data();
  const Memory packed = pack_weights(*convolution, data.work.weights);
  const int8::Requantisation requantisation(
      {.work = data.work,
       .inputs = {{.encoding = {ElementType::uint8, 1, data.work.weights.integer.input_zero}},
                  {.encoding = data.residual_encoding}},
       .output = {.encoding = data.output},
       .activation = data.activation});
  const Memory input = poisoned(std::ssize(data.input) + buffer_slack_bytes);
  std::ranges::copy(data.input, reinterpret_cast<uint8_t*>(input.bytes()));
  const Memory scratch = poisoned(machine.threads * convolution->scratch_bytes());
  const Memory output = poisoned(data.count() * data.output.element_bytes() + 1);
  convolution->run({.input = input.bytes(),
                    .packed_weights = packed.bytes(),
                    .residual = data.work.residual ? data.residual.data() : nullptr,
                    .activation = &data.activation,
                    .output = output.bytes(),
                    .requantisation = &requantisation},
                   random_threads(random, machine.threads, scratch));

  for (int64_t index = 0; index < data.count(); ++index) {
    const float actual = data.output.is_quantised()
                             ? static_cast<float>(std::to_integer<int>(output.bytes()[index]))
                             : output.floats()[index];
    ASSERT_EQ(actual, data.result_at(index))
        << data.problem.key() << ": " << to_text(choice) << ", at " << index;
  }
  EXPECT_EQ(output.bytes()[output.size() - 1], poison) << "It wrote past the end of its output.";
}

uint8_t random_byte(Random& random) { return static_cast<uint8_t>(random.between(0, 255)); }

Encoding random_encoding(Random& random) {
  return {ElementType::uint8, static_cast<float>(random.between(4, 12)) / 80, random_byte(random)};
}

// Inputs are of any size, or are small with a few or many at the extreme.
Case random_case(Random& random, const IntegerConv& problem) {
  Case data(problem, random.one_in(3) ? 0 : random_byte(random), random.one_in(2));
  const int64_t rarity = random.pick({0, 2, 40, 400});
  for (uint8_t& byte : data.input) {
    byte = rarity == 0             ? random_byte(random)
           : random.one_in(rarity) ? 255
                                   : random_byte(random) / 2;
  }
  for (uint8_t& byte : data.weights) {
    byte = static_cast<uint8_t>(random.one_in(2) ? random.pick({0, 127, 128, 129, 255})
                                                 : random_byte(random));
  }
  IntegerTerms& terms = data.work.weights.integer;
  for (int64_t channel = 0; channel < problem.out_channels; ++channel) {
    if (problem.has_wide_weights) {
      terms.zeros[channel] += random_byte(random) - 128;
    }
    terms.bias[channel] = static_cast<int32_t>(random.between(-50000, 50000));
  }
  if (random.one_in(2)) data.activation = {Activation::Kind::clamp, -3, 6};
  if (random.one_in(3)) return data;  // The sums themselves, as floats.

  const auto spread = static_cast<float>(std::sqrt(problem.group_inputs() * problem.taps()));
  for (float& scale : terms.scales)
    scale = static_cast<float>(random.between(2, 9)) * 1e-4F / spread;
  if (random.one_in(4)) random.fill(data.work.bias);
  data.output = random_encoding(random);
  if (random.one_in(2)) return data;
  data.work.residual = {random_encoding(random), random.one_in(2)};
  data.residual_encoding = random_encoding(random);
  for (int64_t index = 0; index < data.count(); ++index)
    data.residual.push_back(random_byte(random));
  return data;
}

TEST(Int8, EveryKernelEqualsIntegerArithmeticBitForBit) {
  for (const Routines* const routines : supported_routines()) {
    std::set<std::string_view> checked;
    for (const Algorithm<IntegerConv>& algorithm : IntegerConv::algorithms()) {
      for (uint32_t seed = 1; seed <= 120; ++seed) {
        SCOPED_TRACE(testing::Message() << routines->int8->name << ", seed " << seed);
        Random random(seed * 7919);
        const auto problem = random_problem(random, algorithm, *routines);
        if (!problem) break;
        ASSERT_NO_FATAL_FAILURE(check(random_case(random, *problem), algorithm, *routines, random));
        if (seed == 120) checked.insert(algorithm.name);
      }
    }
    std::set<std::string_view> expected = {"direct", "depthwise", "winograd2", "winograd4"};
    if (routines->int8->multiply_quads[0][0] != nullptr) expected.insert("dot");
    EXPECT_EQ(checked, expected);
  }
}

// Each output channel's weights are all one extreme. The bias cancels the sum over a whole window,
// so that a float shows its last bit.
Case extreme_case(const IntegerConv& problem, uint8_t input, uint8_t input_zero) {
  const bool is_signed = !problem.has_wide_weights;
  Case data(problem, input_zero, is_signed);
  std::ranges::fill(data.input, input);
  const int64_t count = problem.group_inputs() * problem.taps();
  IntegerTerms& terms = data.work.weights.integer;
  for (int64_t channel = 0; channel < problem.out_channels; ++channel) {
    const int32_t weight =
        is_signed ? std::array{127, -127, -128}[channel % 3] : std::array{255, -255}[channel % 2];
    terms.zeros[channel] = weight == -255 ? 255 : 0;
    std::fill_n(&data.weights[channel * count], count, weight + terms.zeros[channel]);
    terms.bias[channel] = static_cast<int32_t>(1 - count * weight * (input - input_zero));
  }
  return data;
}

// 227 and 3640 input channels are the most that F(4,3) and F(2,3) take, and 1827 with wide weights.
TEST(Int8, ExtremeValuesNeitherSaturateNorOverflow) {
  const std::pair<const char*, int> problems[] = {
      {"u8s8 1x227x6x6 to 3 k3x3 s1x1 d1x1 p1,1,1,1 g1", 2},
      {"u8s8 1x228x6x6 to 3 k3x3 s1x1 d1x1 p1,1,1,1 g1", 1},
      {"u8s8 1x3640x4x4 to 3 k3x3 s1x1 d1x1 p0,0,0,0 g1", 1},
      {"u8s8 1x3641x4x4 to 3 k3x3 s1x1 d1x1 p0,0,0,0 g1", 0},
      {"u8s9 1x1827x4x4 to 2 k3x3 s1x1 d1x1 p0,0,0,0 g1", 1},
      {"u8s8 1x20x9x9 to 20 k7x7 s1x1 d1x1 p3,3,3,3 g20", 0},
      {"u8s9 1x20x9x9 to 20 k3x3 s2x2 d1x1 p1,1,1,1 g20", 0}};
  Random random(1);
  for (const Routines* const routines : supported_routines()) {
    for (const auto& [text, winograd_kernels] : problems) {
      const auto problem = test::conv<IntegerConv>(text);
      int winograds = 0;
      for (const Algorithm<IntegerConv>& algorithm : IntegerConv::algorithms()) {
        if (!algorithm.applies(problem) || !algorithm.make(problem, {"", 4, 2}, *routines))
          continue;
        winograds += algorithm.name.starts_with("winograd") ? 1 : 0;
        for (const auto& [input, zero] : {std::pair{255, 0}, {0, 255}, {128, 0}, {129, 0}}) {
          SCOPED_TRACE(testing::Message() << routines->int8->name << ", inputs of " << input);
          ASSERT_NO_FATAL_FAILURE(
              check(extreme_case(problem, input, zero), algorithm, *routines, random));
        }
      }
      EXPECT_EQ(winograds, winograd_kernels) << text;
    }
  }
}

TEST(Int8, QuantisingRoundsTiesToEvenAndSaturates) {
  const std::vector<float> values = {-1e30F, -3, -1, 1, 3, 5, 2.9F, 1e30F, INFINITY, NAN};
  for (const Routines* const routines : supported_routines()) {
    Bytes bytes(values.size());
    routines->int8->quantise({ElementType::uint8, 2, 11}, values.data(), bytes.data(), 10);
    EXPECT_EQ(bytes, (Bytes{0, 9, 11, 11, 13, 13, 12, 255, 255, 0}));
    routines->int8->quantise({ElementType::int8, 2, 1}, values.data(), bytes.data(), 10);
    EXPECT_EQ(bytes, (Bytes{128, 255, 1, 1, 3, 3, 2, 127, 127, 128}));
    std::vector<float> back(values.size());
    routines->int8->dequantise({ElementType::int8, 2, 1}, bytes.data(), back.data(), 10);
    EXPECT_EQ(back, (std::vector<float>{-258, -4, 0, 0, 4, 4, 2, 252, 252, -258}));
  }
}

}  // namespace
}  // namespace layerprof::engine::cpu
