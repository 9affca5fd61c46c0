// The innermost loops of the steps in sequence_work.h, compiled once for each instruction set. None
// allocates, and none reads past the end of a tensor.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "engine/cpu/routines.h"

namespace layerprof::engine::cpu::rows {

// How a panel of weights in blocks is stored. It is two vectors wide. Each block has its scales,
// then perhaps scale * (zero - half of the range), and then words of 8 or 4 values for each column.
// A word's low nibbles are the first four values, and its high nibbles the next four.
struct BlockLayout {
  int64_t size = 0;
  bool has_zero_points = false;
  bool has_short_scales = false;  // The two vectors' scales share one, as pairs of bfloat16.
};
inline constexpr int64_t block_vectors = 2;

// What follows each block of a quantised row.
struct BlockFooter {
  float scale;
  int32_t start;  // The sum of the block's bytes, times minus half of the weights' range.
  float sum;      // The sum of its bytes, times the scale.
};

// Rows times one panel of weights. A word is 4 bytes: a float, or several shorter values along the
// depth. Whole vectors of the panel, the start and the output are used.
struct TileProduct {
  const std::byte* rows;
  int64_t row_bytes;
  int64_t word_bytes = 4;  // From one word of a row to the next.
  int64_t depth;           // In words; in blocks, for a panel of blocks.
  const std::byte* panel;
  int64_t panel_bytes = 0;  // From one word's vectors to the next one's.
  BlockLayout blocks;

  // Float sums start from `start` times `factors`, each of which may be null. Integer sums start
  // from 0, and are stored as integers.
  const float* start = nullptr;
  int64_t start_stride = 0;
  const float* factors = nullptr;  // One for each column.
  float* output;
  int64_t output_stride;

  // Fetched ahead, `prefetch_step` bytes further with each word, or each block, of each tile.
  uintptr_t prefetch = 0;
  int64_t prefetch_step = 0;
  // If it is not null, each tile first fetches its part of this and of the output.
  const float* wanted = nullptr;
  int64_t wanted_stride = 0;
};

// Computes `tiles` register tiles, one below the other, and moves `product` on past them.
using MultiplyTiles = void (*)(TileProduct& product, int64_t tiles);

// The tiles of one width, by their rows minus one.
struct Tiles {
  std::array<MultiplyTiles, most_tile_rows> by_height{};
  int64_t tallest = 0;

  // Tiles whose heights differ by at most one are faster than full ones and a remainder.
  void multiply(TileProduct& product, int64_t rows) const {
    const int64_t count = divide_up(rows, tallest);
    const int64_t height = rows / count;
    const int64_t taller = rows % count;
    if (taller > 0) by_height[height](product, taller);
    by_height[height - 1](product, count - taller);
  }
};

// Turns integer sums into floats, in place. Whole vectors are used.
struct IntegerSums {
  Block sums;
  // result = (sum - column_terms[column] * zero - column_zeros[column] * row_terms[row]).
  const int32_t* column_terms;
  int32_t zero;
  const int32_t* column_zeros;
  const int32_t* row_terms;
  // Then each column is scaled and shifted. Either may be null.
  const float* scales;
  const float* shifts;
};

// The same, as result = sum * row_scales[row] * column_scales[column] + bias[column].
struct ScaledSums {
  Block sums;
  const float* row_scales;
  const float* column_scales;
  const float* bias;  // Or null.
};

// One-dimensional Winograd, with tiles of 4 outputs.
inline constexpr int64_t winograd_outputs = 4;
inline constexpr int64_t fewest_winograd_taps = 2;
inline constexpr int64_t most_winograd_taps = 5;

struct SignalTiles {
  const float* signal;
  int64_t length;
  int64_t channels;
  int64_t first;  // The position of the first tile's first row, which may lie in the padding.
  int64_t step;   // From one of a tile's rows to the next.
  const float* zeros;
  float leak;
  int64_t tiles;
  float* planes;  // [plane][tile][channel]
  int64_t plane_stride;
};

struct ProductTiles {
  const float* planes;  // [plane][tile][width]
  int64_t plane_stride;
  int64_t width;  // In whole vectors.
  int64_t tiles;
  const float* bias;  // Or null.
  float* output;      // [row][width]
};

// One block of keys in an attention whose queries lie across the lanes. It turns their scores into
// weights, and updates each query's running maximum and sum.
struct KeyBlock {
  float* scores;  // [key][width]
  int64_t keys;
  int64_t width;  // In whole vectors.
  int32_t first_key;
  // For each query, the keys that it may see. Null if they all see the whole block.
  const int32_t* starts;
  const int32_t* ends;
  float* maxima;
  float* sums;
  float* factors;  // What the results of the earlier blocks must be multiplied by.
};

struct Exponentials {
  float maximum;
  float sum;
};

// The keys of one row of a mask that can have any weight.
struct Unmasked {
  int32_t first = 0;
  int32_t end = 0;
  bool is_plain = false;  // The mask is 0 for all of them.
};

struct RowSize {
  float largest;  // Of the absolute values. It is NaN if there is one.
  float norm;     // The L2 norm, over `largest`.
};

struct Routines {
  std::string_view name;
  int64_t panel_vectors;  // The width of a panel, unless its weights are in blocks.

  std::array<Tiles, most_tile_vectors> floats;  // By their vectors minus one.
  Tiles pairs;                                  // Of 16-bit integers.
  Tiles bfloat_pairs;                           // Empty if the processor has no such product.
  // Unsigned rows times signed bytes. Without a dot product of four bytes, a row's words are pairs
  // of 16-bit values, and the panel has two bytes for each.
  Tiles bytes;
  int64_t bytes_in_word;
  // Where `bytes` has to widen, these multiply four bytes at a time. They are exact only if no two
  // neighbouring weights add up to more than 128, or less than -128. Empty elsewhere.
  Tiles small_bytes;
  std::array<Tiles, 2> blocks;  // Quantised rows by weights of 4 and of 8 bits.

  // Float rows by weights that are decoded in registers, which pays only for a few rows. For more,
  // the panel is expanded to floats first. A word of short weights is a pair of bfloat16.
  Tiles short_weights;
  std::array<Tiles, 2> block_weights;
  void (*expand_short_weights)(const TileProduct& product, float* panel);
  std::array<void (*)(const TileProduct& product, float* panel), 2> expand_block_weights;

  // These write whole vectors. What lies past `count` is as for inputs of 0.
  void (*quantise_blocks)(const float* row, int64_t count, int64_t block, int32_t half_range,
                          std::byte* output);
  // As QuantizeLinear does, into 16 bits and into 8. They return the sum of the bytes, less their
  // zero point.
  using QuantiseBytes = int32_t (*)(const float* row, int64_t count, float scale, int32_t zero,
                                    std::byte* output);
  std::array<QuantiseBytes, 2> quantise_bytes;
  void (*quantise_shorts)(const float* row, int64_t count, float factor, std::byte* output);
  void (*round_to_bfloats)(const float* row, int64_t count, std::byte* output);
  RowSize (*measure_row)(const float* row, int64_t count);
  // Widens `range`, which is the lowest and the highest value so far.
  void (*find_range)(const float* values, int64_t count, std::array<float, 2>& range);
  void (*correct_sums)(const IntegerSums&);
  void (*scale_sums)(const ScaledSums&);

  // By their taps minus the fewest. The first returns whether all its inputs were finite.
  std::array<bool (*)(const SignalTiles&), 4> winograd_input;
  std::array<void (*)(const ProductTiles&), 4> winograd_output;

  void (*weigh_keys)(const KeyBlock&);
  // scores[query][key], for a few queries of `depth` floats, a whole number of vectors. Each row of
  // scores is written in whole vectors.
  void (*score_keys)(const float* queries, int64_t depth, const float* keys, int64_t key_stride,
                     const Block& scores);
  // output = e^(input - maximum). If all the inputs are minus infinity, the outputs are 0.
  Exponentials (*exponentiate)(const float* input, int64_t count, float* output);
  Unmasked (*find_unmasked)(const float* mask, int64_t count);

  // The scales and the shifts may be null.
  void (*normalise)(const Normalise& work, const float* input, const float* scales,
                    const float* shifts, float* output);
  // Each column's mean, and the sum of its squared distances from that.
  void (*column_moments)(const float* input, int64_t rows, int64_t columns, float* means,
                         float* squares);
};

// The versions that this processor can run beside the float routines of that name, fastest first.
std::vector<const Routines*> routines_beside(std::string_view name);

}  // namespace layerprof::engine::cpu::rows
