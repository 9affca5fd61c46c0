// Every kind of arithmetic, under every instruction set, against a loop in double precision. The
// tensors have no slack, so the sanitizers see any reading past their ends.
#include <algorithm>
#include <bit>

#include "engine/cpu/backend.h"
#include "engine/cpu/candidates.h"
#include "engine/cpu/formula_loop.h"
#include "engine/cpu/rows/formats.h"
#include "engine/cpu/rows/products.h"
#include "engine/row_support.h"

namespace layerprof::engine::cpu {
namespace {

using test::Random;

float as_bfloat(float value) {
  return std::bit_cast<float>(std::bit_cast<uint32_t>(value) & 0xFFFF0000);
}

struct Product {
  Product(Arithmetic arithmetic, Random& random, bool has_window) {
    problem = {arithmetic, random.pick({1, 1, 2}), random.pick({1, 7, 16, 33, 64, 70}),
               random.pick({1, 15, 16, 32, 65, 100})};
    WindowAxis& window = problem.window;
    if (has_window) {
      window = {.kernel = random.pick({2, 3, 4, 5, 7, 11}),
                .pad_before = random.between(0, 6),
                .pad_after = random.between(0, 6)};
      (random.one_in(3) ? window.stride : window.dilation) = random.pick({1, 2, 5});
      problem.depth = std::min<int64_t>(problem.depth, 33);
    }
    window.input = window.span() - 1 + random.pick({1, 2, 3, 5, 13, 31});
    window.output = window.whole_windows();
    if (arithmetic == Arithmetic::f32_w16) problem.depth = round_up(problem.depth, 2);
    if (has_blocks(arithmetic)) problem.block = random.pick({32, 64});
    input = random.floats(problem.batch * window.input * problem.depth);
    exact = random.floats(problem.columns * problem.depth * window.kernel);
    weights = {exact.data(), problem.depth * window.kernel, window.kernel};
    bias = random.floats(round_up(problem.columns, rows::widest_panel));
    if (arithmetic == Arithmetic::f32_w16) std::ranges::transform(exact, exact.begin(), as_bfloat);
    if (arithmetic == Arithmetic::u8_s8) draw_bytes(random);
    if (has_blocks(arithmetic) && !has_window && !random.one_in(4)) draw_blocks(random);
  }

  // Inputs are whole steps, so that the sums must be exact.
  void draw_bytes(Random& random) {
    range = {0.5F, static_cast<float>(random.between(0, 255))};
    for (float& value : input)
      value =
          (static_cast<float>(random.pick({0, 255, random.between(0, 255)})) - range[1]) * range[0];
    const int32_t lowest = random.one_in(2) ? 0 : -128;
    weights.type = lowest == 0 ? graph::ElementType::uint8 : graph::ElementType::int8;
    // Small weights with a few large ones take another path on some processors.
    const bool are_small = random.one_in(2);
    for (int64_t column = 0; column < problem.columns; ++column) {
      const auto zero = static_cast<int32_t>(lowest + random.pick({128, random.between(0, 255)}));
      weights.integer.zeros.push_back(zero);
      for (int64_t at = 0; at < weights.output_stride; ++at) {
        const int64_t value = lowest + (are_small && !random.one_in(150)
                                            ? random.pick({64, 192, random.between(64, 192)})
                                            : random.pick({0, 255, random.between(0, 255)}));
        bytes.push_back(static_cast<uint8_t>(value));
        exact[bytes.size() - 1] = static_cast<float>(value - zero) / range[0];
      }
    }
    weights.data = bytes.data();
    bias.clear();
  }

  // As MatMulNBits stores them.
  void draw_blocks(Random& random) {
    const int64_t bits = precision_of(problem.arithmetic) == "int4" ? 4 : 8;
    const int64_t blocks = divide_up(problem.depth, problem.block);
    const int64_t zero_bytes = divide_up(blocks * bits, 8);
    problem.has_zero_points = random.one_in(2);
    problem.has_short_scales = random.one_in(2);
    bytes.resize(problem.columns * blocks * problem.block * bits / 8);
    zeros.resize(problem.columns * zero_bytes);
    for (auto* const list : {&bytes, &zeros}) {
      for (uint8_t& byte : *list)
        byte = static_cast<uint8_t>(random.pick({255, random.between(0, 255)}));
    }
    scales = random.floats(problem.columns * blocks);
    for (float& scale : scales)
      scale = (problem.has_short_scales ? as_bfloat(scale) : scale) / static_cast<float>(1 << bits);
    const auto value_at = [&](const uint8_t* packed, int64_t index) {
      return packed[index * bits / 8] >> (index * bits % 8) & ((1 << bits) - 1);
    };
    for (int64_t at = 0; at < std::ssize(exact); ++at) {
      const int64_t column = at / problem.depth;
      const int64_t block = at % problem.depth / problem.block;
      const int zero =
          problem.has_zero_points ? value_at(&zeros[column * zero_bytes], block) : 1 << (bits - 1);
      const int value =
          value_at(bytes.data(), column * blocks * problem.block + at % problem.depth);
      exact[at] = scales[column * blocks + block] * static_cast<float>(value - zero);
    }
    weights = {.data = bytes.data(),
               .type = graph::ElementType::uint8,
               .blocks = {bits, problem.block, scales.data(),
                          problem.has_zero_points ? zeros.data() : nullptr}};
  }

  // The error that rounding may add to one term, whose factors are at most 1.
  double term_error() const {
    const bool rounds_weights = has_blocks(problem.arithmetic) && bytes.empty();
    const double of_weights = !rounds_weights                              ? 0
                              : precision_of(problem.arithmetic) == "int4" ? 0.13
                                                                           : 0.008;
    switch (problem.arithmetic) {
      case Arithmetic::u8_s8:
        return 0;
      case Arithmetic::s8_w4:
      case Arithmetic::s8_w8:
      case Arithmetic::bf16:
        return of_weights + 0.006;
      case Arithmetic::s16:
        return 4e-4;
      default:
        return of_weights + 3e-6;
    }
  }

  double expected(int64_t row, int64_t column) const {
    const WindowAxis& window = problem.window;
    double sum = bias.empty() ? 0 : bias[column];
    for (int64_t tap = 0; tap < window.kernel; ++tap) {
      const int64_t position = window.start(row % window.output) + tap * window.dilation;
      for (int64_t at = 0; at < problem.depth && window.contains(position); ++at) {
        const double value =
            input[(row / window.output * window.input + position) * problem.depth + at];
        sum += (value < 0 ? value * leak : value) *
               exact[(column * problem.depth + at) * window.kernel + tap];
      }
    }
    return sum + (residual.empty() ? 0 : residual[row * problem.columns + column]);
  }

  // Empty if the processor lacks the arithmetic.
  std::vector<float> compute(const Routines& routines, Random& random) {
    problem.has_small_pairs = rows::has_small_pairs(problem, weights, routines);
    const Machine machine = test::machines_with(routines)[random.between(0, 2)];
    const std::vector<Candidate> candidates = propose_candidates(problem, machine);
    if (candidates.empty()) return {};
    Choice choice = candidates.front().choice;
    const Memory packed = pack_weights(*make_kernel(problem, choice, routines), weights);
    if (random.one_in(2)) {
      choice.row_block = random.between(1, 20);
      choice.panel_block = random.between(1, 2);
      choice.channel_split = random.between(1, 5);
    }
    const std::unique_ptr<Kernel> kernel = make_kernel(problem, choice, routines);
    const Formula sum{{{Elementwise::Kind::add, {{{true, 0}, {true, 1}}}}}};
    const FormulaLoop epilogue(sum);
    const RowOperands::Input addend{residual.data(), problem.window.output * problem.columns,
                                    problem.columns};
    std::vector<float> output(problem.output_rows() * problem.columns, NAN);
    kernel->run({.input = input.data(),
                 .packed_weights = packed.bytes(),
                 .bias = bias.empty() ? nullptr : bias.data(),
                 .output = output.data(),
                 .rows = {range.data(),
                          leak,
                          residual.empty() ? nullptr : &epilogue,
                          {&addend, residual.empty() ? 0U : 1U}}},
                test::Workers(machine.threads, kernel->scratch_bytes(), 0).threads);
    return output;
  }

  MatrixProduct problem;
  std::vector<float> input;
  std::vector<float> exact;  // [column][depth][tap]
  std::vector<float> bias;
  std::vector<float> residual;
  float leak = 1;
  Weights weights;
  std::array<float, 2> range{};
  std::vector<uint8_t> bytes;
  std::vector<uint8_t> zeros;
  std::vector<float> scales;
};

// Calls `check(routines, arithmetic, random)` for each pair.
void for_each_arithmetic(const std::function<void(const Routines&, Arithmetic, Random&)>& check) {
  Random random(20);
  for (const Routines& routines : test::all_row_routines()) {
    for (int kind = 0; kind <= static_cast<int>(Arithmetic::bf16); ++kind) {
      SCOPED_TRACE(std::string(routines.rows->name) + " " +
                   std::string(name_of(static_cast<Arithmetic>(kind))));
      check(routines, static_cast<Arithmetic>(kind), random);
    }
  }
}

TEST(MatrixProduct, AgreesWithItsDefinition) {
  int with_winograd = 0;
  for_each_arithmetic([&](const Routines& routines, Arithmetic arithmetic, Random& random) {
    for (int repeat = 0; repeat < (arithmetic == Arithmetic::f32 ? 40 : 10); ++repeat) {
      Product product(arithmetic, random, repeat % 2 == 1 && arithmetic != Arithmetic::f32_w16);
      const MatrixProduct& problem = product.problem;
      if (arithmetic != Arithmetic::u8_s8 && random.one_in(2)) {
        product.leak = 0.25F;
        product.residual = random.floats(problem.output_rows() * problem.columns);
      }
      with_winograd += rows::suits_winograd(problem) ? 1 : 0;
      const std::vector<float> output = product.compute(routines, random);
      ASSERT_TRUE(!output.empty() || arithmetic == Arithmetic::bf16);
      const double tolerance =
          2 * product.term_error() * std::sqrt(problem.depth * problem.window.kernel);
      for (int64_t at = 0; at < std::ssize(output); ++at) {
        ASSERT_TRUE(test::is_near(
            output[at], product.expected(at / problem.columns, at % problem.columns), tolerance))
            << problem.key() << ", output " << at;
      }
    }
  });
  EXPECT_GE(with_winograd, 3);
}

TEST(MatrixProduct, HidesNoInfinityOrNaN) {
  for_each_arithmetic([&](const Routines& routines, Arithmetic arithmetic, Random& random) {
    for (int repeat = 0;
         repeat < (arithmetic == Arithmetic::f32 ? 20 : 4) && arithmetic != Arithmetic::u8_s8;
         ++repeat) {
      Product product(arithmetic, random, repeat >= 2 && arithmetic != Arithmetic::f32_w16);
      const MatrixProduct& problem = product.problem;
      product.input[random.between(0, std::ssize(product.input) - 1)] =
          repeat % 2 == 0 ? NAN : INFINITY;
      const std::vector<float> output = product.compute(routines, random);
      for (int64_t at = 0; at < std::ssize(output); ++at) {
        const double expected = product.expected(at / problem.columns, at % problem.columns);
        if (arithmetic == Arithmetic::f32) {
          ASSERT_TRUE(test::is_near(output[at], expected, 1e-4)) << problem.key();
        } else if (!std::isfinite(expected) || problem.window.kernel == 1) {
          ASSERT_EQ(std::isfinite(output[at]), std::isfinite(expected)) << problem.key();
        }
      }
    }
  });
}

// A row that is parallel to a column makes the largest sum that their norms allow.
TEST(MatrixProduct, NoRowOverflowsSixteenBitSums) {
  Random random(21);
  for (const Routines& routines : test::all_row_routines()) {
    for (const float size : {0.0F, 1e-25F, 1.0F, 1e6F, 1e25F}) {
      for (const int64_t depth : {1, 2, 3, 4096}) {
        Product product(Arithmetic::s16, random, false);
        product.problem = {Arithmetic::s16, 1, depth, 1, {.input = 2, .output = 2}};
        product.exact.assign(depth, -1);
        product.weights = {product.exact.data(), depth, 1};
        product.bias.clear();
        product.input.assign(2 * depth, -size);
        product.input.back() *= 1e6F;
        const std::vector<float> output = product.compute(routines, random);
        for (const int64_t row : {0, 1}) {
          const double expected = product.expected(row, 0);
          EXPECT_TRUE(test::is_near(output[row], expected, 5e-3 * expected))
              << size << " " << depth;
        }
      }
    }
  }
}

TEST(MatrixProduct, BytesAreSlowOnlyWhereManyPairsWouldSaturate) {
  for (const Routines& routines : test::all_row_routines()) {
    const std::unique_ptr<engine::Backend> backend = make_backend(test::machines_with(routines)[0]);
    constexpr int64_t columns = 20;
    std::vector<int8_t> weights(256 * columns, 64);
    weights[5] = 127;
    EXPECT_FALSE(backend->is_slow_for(weights, columns));
    std::ranges::fill(weights, 65);
    const bool can_saturate = routines.rows->name == "avx2" || routines.rows->name == "avx512";
    EXPECT_EQ(backend->is_slow_for(weights, columns), can_saturate) << routines.rows->name;
  }
}

TEST(MatrixProduct, OnePlanEntryServesARangeOfLengths) {
  const auto typical = [](std::string_view key) {
    return MatrixProduct::from_key(key).value().typical().key();
  };
  EXPECT_EQ(typical("s8w4 1x65x576 to 960 k1 s1 d1 p0,0 b32"),
            "s8w4 1x128x576 to 960 k1 s1 d1 p0,0 b32");
  EXPECT_EQ(typical("s8w4 2x64x576 to 960 k1 s1 d1 p0,0 b32"),
            "s8w4 1x128x576 to 960 k1 s1 d1 p0,0 b32");
  EXPECT_EQ(typical("f32 1x1000x32 to 32 k7 s1 d3 p9,9 b0"),
            "f32 1x1042x32 to 32 k7 s1 d3 p0,0 b0");
  EXPECT_FALSE(MatrixProduct::from_key("s8w4 1x64x576 to 960 k1 s1 d1 p0,0 b0"));
  EXPECT_FALSE(MatrixProduct::from_key("f32 1x64x576 to 960 k3 s2 d2 p0,0 b0"));
}

}  // namespace
}  // namespace layerprof::engine::cpu
