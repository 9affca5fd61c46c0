// The innermost loops of the integer kernels, compiled once for each instruction set. Every one
// gives the same bits on each. A matrix product works on 32-bit words, each of which holds a pair
// of 16-bit values or a quad of bytes; sums wrap around at 32 bits.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

#include "engine/cpu/routines.h"

namespace layerprof::engine::cpu::int8 {

using Word = int32_t;
inline constexpr int64_t word_bytes = sizeof(Word);
// A product's depth is a multiple of this many words.
inline constexpr int64_t depth_unit = 2;

// Rows of words times one panel of weights.
struct PanelProduct {
  const Word* inputs;
  int64_t input_stride;
  int64_t depth;
  const Word* weights;    // [depth][whole vectors]
  const int32_t* starts;  // The first value of each column's sum, or null.
  int32_t* sums;          // Written in whole vectors.
  int64_t sum_stride;
  // Fetched ahead, `prefetch_step` bytes further with each row of weights that a tile uses.
  uintptr_t prefetch;
  int64_t prefetch_step;
};

// Computes `tiles` register tiles, one below the other, and moves `product` on past them.
using MultiplyTiles = void (*)(PanelProduct& product, int64_t tiles);

// `count` runs of `length` bytes. Reads and writes whole vectors.
struct Runs {
  const uint8_t* from;
  int64_t from_step;
  std::byte* to;
  int64_t to_step;
  int64_t length;
  int64_t count;
};

// Without a dot product, x86 multiplies quads by an instruction that adds two neighbouring products
// in 16 bits, and saturates. It cannot saturate if the two inputs sum to at most 256, as nearly all
// do after a ReLU. In any other word, the second and fourth bytes are set aside, and their products
// are added separately.
struct SetAside {
  int32_t row;
  int32_t index;
  Word bytes;
};

struct WordBlock {
  Word* words;
  int64_t stride;  // A row is read in whole vectors.
  int64_t rows;
  int64_t depth;
};

// Transforms one tile into Winograd's domain, as pairs, after subtracting 128. Reads whole vectors.
struct WinogradInput {
  const uint8_t* image;
  int64_t origin;  // The index of the tile's first pixel, which may lie in the padding.
  int64_t row_step;
  int64_t column_step;
  uint32_t row_mask;  // A bit for each row that is inside the image.
  uint32_t column_mask;
  int32_t padding;
  int64_t channels;
  Word* planes;  // Written in whole vectors.
  int64_t plane_stride;
};
inline constexpr int32_t winograd_centre = 128;

// One tile's sums back from Winograd's domain.
struct WinogradOutput {
  const int32_t* planes;
  int64_t plane_stride;
  const int32_t* starts;
  int64_t width;  // Whole vectors.
  int32_t* sums;  // [row][column][width]
};

// The sums of adjacent outputs of a depthwise convolution, in whole pairs of vectors.
struct DepthwiseRun {
  std::span<const uint8_t* const> taps;  // Each tap's first pixel; an even number of them.
  int64_t pixel_step;
  int64_t pixels;
  const Word* weights;  // [two vectors of channels][pair of taps][channel]
  const int32_t* starts;
  int64_t width;
  int32_t* sums;  // [pixel][width]
};

// From a float to a byte: it is clamped, rounded to the nearest integer, ties to even, and shifted
// by `zero`.
struct Rounding {
  float low;
  float high;
  int32_t zero;
};

// Adds two bytes: first * first_ratio + (second * second_ratio + offset), by fused multiply-adds.
struct Addition {
  float first_ratio;
  float second_ratio;
  float offset;
  Rounding rounding;
};

// How a convolution's sums become its results: sum * scale + shift, which is stored as a float, or
// is rounded, and then added to the residual if there is one.
struct Conversion {
  bool gives_floats;
  Rounding rounding;
  Addition addition;
  bool residual_is_first;
};

// Sums, scales and shifts are read in whole vectors.
struct SumBlock {
  const int32_t* sums;
  int64_t sum_stride;
  int64_t rows;
  int64_t columns;
  const float* scales;
  const float* shifts;
  const uint8_t* residual;  // Laid out like the output, if not null.
  void* output;
  int64_t output_stride;
};

using PoolWindow = PoolWindowOf<uint8_t>;

struct Routines {
  std::string_view name;

  TileTable<MultiplyTiles> multiply_pairs;
  // Unsigned inputs, less `quad_centre`, by signed weights. All null if the processor has no way.
  TileTable<MultiplyTiles> multiply_quads;
  int32_t quad_centre;
  void (*gather_pairs)(const Runs&);
  void (*gather_quads)(const Runs&);

  // These three are null unless multiplying quads can saturate.
  // Returns how many words it has changed, or -1 if `found` cannot hold them.
  int64_t (*set_aside)(const WordBlock&, std::span<SetAside> found);
  // To the sums of a product whose panel is `vectors` wide.
  void (*add_set_aside)(std::span<const SetAside>, const PanelProduct&, int64_t vectors);
  // A panel of `depth` rows of quads as one of twice as many rows of pairs.
  void (*widen_panel)(const Word* quads, int64_t depth, int64_t vectors, Word* pairs);

  // For output tiles of side 2 and 4.
  std::array<void (*)(const WinogradInput&), 2> winograd_input;
  std::array<void (*)(const WinogradOutput&), 2> winograd_output;
  void (*depthwise)(const DepthwiseRun&);
  void (*requantise)(const Conversion&, const SumBlock&);

  void (*max_pool)(const PoolWindow&);
  // Rounds (start + the window's sum) * scale.
  void (*sum_pool)(const PoolWindow&, int32_t start, const Rounding&);
  // These four read and write exactly `count` elements.
  void (*look_up)(const Lookup&, const uint8_t* input, uint8_t* output, int64_t count);
  void (*add)(const Addition&, const uint8_t* first, const uint8_t* second, uint8_t* output,
              int64_t count);
  void (*quantise)(const Encoding&, const float* input, uint8_t* output, int64_t count);
  void (*dequantise)(const Encoding&, const uint8_t* input, float* output, int64_t count);
};

// The integer routines that go with the float routines of this name. They use the processor's dot
// product instructions if it has them.
const Routines& routines_beside(std::string_view name);

}  // namespace layerprof::engine::cpu::int8
