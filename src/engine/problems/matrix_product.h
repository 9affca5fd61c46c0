// Rows times a constant matrix, in any of the engine's kinds of arithmetic.
#pragma once

#include "engine/conv_shape.h"
#include "engine/problems/kind.h"

namespace layerprof::engine {

// The types in which rows and weights are multiplied. A "w" names weights that are stored in fewer
// bits than they are multiplied in.
enum class Arithmetic : int32_t {
  f32,
  f32_w16,  // For weights that bfloat16 holds exactly, so the result is that of f32.
  f32_w8,   // Weights in blocks, each with a scale.
  f32_w4,
  s8_w8,  // The rows too are quantised, in the same blocks.
  s8_w4,
  u8_s8,  // The rows share one scale and zero point. The result is the sum of integer products.
  s16,    // Each row and each column has a scale, so small that no sum can overflow.
  bf16,
};

// As in plans and in the names of kernels: "s8w4".
std::string_view name_of(Arithmetic arithmetic);
std::optional<Arithmetic> arithmetic_named(std::string_view name);
// As reports give it: "fp32", "bf16", "int16", "int8" or "int4".
std::string_view precision_of(Arithmetic arithmetic);

// The bits of each value that the processor multiplies.
constexpr int multiplied_bits(Arithmetic arithmetic) {
  return arithmetic <= Arithmetic::f32_w4 ? 32 : arithmetic <= Arithmetic::u8_s8 ? 8 : 16;
}

constexpr bool has_blocks(Arithmetic arithmetic) {
  return arithmetic >= Arithmetic::f32_w8 && arithmetic <= Arithmetic::s8_w4;
}

// Its key is like "s8w4 1x256x576 to 1536 k1 s1 d1 p0,0 b32": the batch, the rows and the depth,
// then the columns, the window and the size of a block.
struct MatrixProduct {
  static constexpr std::string_view plan_tag = "matmul";
  static constexpr int plan_version = 3;
  // Blocks of weights are a multiple of this long.
  static constexpr int64_t block_unit = 32;

  Arithmetic arithmetic = Arithmetic::f32;
  int64_t batch = 1;
  int64_t depth = 1;  // Of one row.
  int64_t columns = 1;
  // Each output row reads this window of input rows. It has a stride or a dilation, not both.
  WindowAxis window;
  int64_t block = 0;
  // How the weights are stored. The same choices suit all of these, so the key leaves them out.
  bool has_zero_points = false;
  bool has_short_scales = false;  // bfloat16 holds each scale exactly.
  bool has_small_pairs = false;   // Few pairs of neighbouring bytes add up to more than 128.

  int64_t output_rows() const { return batch * window.output; }

  // The problem that stands for this one in a plan. Its number of rows is the next power of two, so
  // one entry serves a range of lengths.
  MatrixProduct typical() const;

  std::string key() const;
  static std::optional<MatrixProduct> from_key(std::string_view key);
  static std::span<const cpu::Algorithm<MatrixProduct>> algorithms();
  std::unique_ptr<cpu::Sample> make_sample() const;

  auto operator<=>(const MatrixProduct&) const = default;
};

}  // namespace layerprof::engine
