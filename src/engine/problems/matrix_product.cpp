#include "engine/problems/matrix_product.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "engine/cpu/rows/products.h"
#include "engine/cpu/sample.h"
#include "engine/numbers_in.h"

namespace layerprof::engine {
namespace {

constexpr std::array<std::string_view, 9> arithmetic_names = {
    "f32", "f32w16", "f32w8", "f32w4", "s8w8", "s8w4", "u8s8", "s16", "bf16"};

// Inputs and weights are small whole numbers, which every kind of arithmetic holds exactly or very
// nearly. So one definition of the right answer serves them all.
class ProductSample final : public cpu::Sample {
 public:
  explicit ProductSample(const MatrixProduct& problem)
      : Sample(whole_numbers(problem.batch * problem.window.input * problem.depth, 1),
               problem.output_rows() * problem.columns, tolerance_for(problem)),
        problem_(problem),
        weights_(whole_numbers(problem.columns * window_depth(), 2)),
        bias_(problem.columns) {
    if (problem.arithmetic != Arithmetic::u8_s8) return;
    bytes_.assign(weights_.floats(), weights_.floats() + problem.columns * window_depth());
  }

  double expected(int64_t index) const override {
    const WindowAxis& window = problem_.window;
    const int64_t row = index / problem_.columns;
    const float* const weights = weights_.floats() + index % problem_.columns * window_depth();
    double sum = 0;
    for (int64_t tap = 0; tap < window.kernel; ++tap) {
      const int64_t position = window.start(row % window.output) + tap * window.dilation;
      if (!window.contains(position)) continue;
      const float* const values =
          input().floats() + (row / window.output * window.input + position) * problem_.depth;
      for (int64_t at = 0; at < problem_.depth; ++at) {
        sum += static_cast<double>(values[at]) * weights[at * window.kernel + tap];
      }
    }
    return sum;
  }

  Weights weights() const override {
    Weights weights{weights_.floats(), window_depth(), problem_.window.kernel};
    if (bytes_.empty()) return weights;
    weights.data = bytes_.data();
    weights.type = graph::ElementType::int8;
    weights.integer.zeros.resize(problem_.columns);
    return weights;
  }

  cpu::Operands other_operands(Use /*use*/) const override {
    static constexpr std::array<float, 2> range = {1, 128};
    return {.bias = bias_.data(), .rows = {.range = range.data()}};
  }

 private:
  static cpu::Memory whole_numbers(int64_t count, uint32_t seed) {
    return cpu::random_values<float>(count, seed, [](std::minstd_rand& generator) {
      return static_cast<float>(generator() % 3) - 1;
    });
  }

  // Blocks of 4 bits round a weight by up to an eighth, and the errors add up like a random walk.
  static double tolerance_for(const MatrixProduct& problem) {
    const auto terms = static_cast<double>(problem.depth * problem.window.kernel);
    return (has_blocks(problem.arithmetic) ? 0.5 : 0.01) * std::sqrt(terms);
  }

  int64_t window_depth() const { return problem_.depth * problem_.window.kernel; }

  MatrixProduct problem_;
  cpu::Memory weights_;
  std::vector<int8_t> bytes_;
  std::vector<float> bias_;
};

}  // namespace

std::string_view name_of(Arithmetic arithmetic) {
  return arithmetic_names.at(static_cast<size_t>(arithmetic));
}

std::optional<Arithmetic> arithmetic_named(std::string_view name) {
  const auto* const found = std::ranges::find(arithmetic_names, name);
  if (found == arithmetic_names.end()) return std::nullopt;
  return static_cast<Arithmetic>(found - arithmetic_names.begin());
}

std::string_view precision_of(Arithmetic arithmetic) {
  constexpr std::array<std::string_view, arithmetic_names.size()> names = {
      "fp32", "fp32", "int8", "int4", "int8", "int4", "int8", "int16", "bf16"};
  return names.at(static_cast<size_t>(arithmetic));
}

MatrixProduct MatrixProduct::typical() const {
  constexpr uint64_t most_rows = 16384;  // Beyond it, the best choice no longer changes.
  const auto rows =
      static_cast<int64_t>(std::bit_ceil(std::min<uint64_t>(output_rows(), most_rows)));
  MatrixProduct result{arithmetic, 1, depth, columns, window, block};
  result.window.pad_before = result.window.pad_after = 0;
  result.window.output = rows;
  result.window.input = (rows - 1) * window.stride + window.span();
  return result;
}

std::string MatrixProduct::key() const {
  return fmt::format("{} {}x{}x{} to {} k{} s{} d{} p{},{} b{}", name_of(arithmetic), batch,
                     window.input, depth, columns, window.kernel, window.stride, window.dilation,
                     window.pad_before, window.pad_after, block);
}

std::optional<MatrixProduct> MatrixProduct::from_key(std::string_view key) {
  const size_t space = std::min(key.find(' '), key.size());
  const std::optional<Arithmetic> arithmetic = arithmetic_named(key.substr(0, space));
  const auto numbers = numbers_in<10>(key.substr(space));
  if (!arithmetic || !numbers) return std::nullopt;
  MatrixProduct problem{*arithmetic};
  WindowAxis& window = problem.window;
  size_t next = 0;
  for (int64_t* const field :
       {&problem.batch, &window.input, &problem.depth, &problem.columns, &window.kernel,
        &window.stride, &window.dilation, &window.pad_before, &window.pad_after, &problem.block}) {
    *field = (*numbers)[next++];
  }
  if (std::min({problem.batch, problem.depth, problem.columns, window.kernel}) < 1 ||
      std::min(window.stride, window.dilation) != 1 || problem.block % block_unit != 0 ||
      has_blocks(problem.arithmetic) != (problem.block > 0)) {
    return std::nullopt;
  }
  window.output = window.whole_windows();
  if (window.output < 1) return std::nullopt;
  return problem;
}

std::span<const cpu::Algorithm<MatrixProduct>> MatrixProduct::algorithms() {
  static const std::array list = {cpu::rows::panel_algorithm, cpu::rows::winograd_algorithm};
  return list;
}

std::unique_ptr<cpu::Sample> MatrixProduct::make_sample() const {
  return std::make_unique<ProductSample>(*this);
}

}  // namespace layerprof::engine
