// For each kind of arithmetic: how a panel of weights and a row of inputs are stored, and which
// tiles multiply them.
#pragma once

#include <cstddef>
#include <cstdint>

#include "engine/cpu/rows/routines.h"
#include "engine/problems/matrix_product.h"

namespace layerprof::engine::cpu::rows {

// What was taken off a weight, so that it and its neighbour cannot saturate a 16-bit sum.
struct Excess {
  int32_t position;  // Along the window's depth.
  int16_t column;    // In the panel.
  int16_t amount;    // 0 ends a list.
};

// A panel is a run of steps, and then perhaps some numbers for each column. A step is one word for
// each column, or one block.
struct Format {
  Format(const MatrixProduct& problem, const cpu::Routines& routines);

  int64_t steps() const { return window_depth / step_depth; }
  int64_t panel_bytes() const { return steps() * step_bytes + trailer_bytes; }

  int64_t width;         // The columns of a panel.
  int64_t step_depth;    // How much of the depth one step covers.
  int64_t padded_depth;  // Of one row, in whole steps.
  int64_t window_depth;  // Of all the rows of a window.
  int64_t step_bytes;
  int64_t trailer_bytes = 0;
  int64_t most_excesses = 0;  // The room for them, with which the trailer ends.
  int64_t row_bytes;          // Of a row once it has been prepared.
  BlockLayout blocks;
  int64_t bits = 0;  // Of a weight in a block.

  bool has_float_rows = false;
  // Null if the processor lacks this arithmetic. For floats, the tiles that read the panel as it
  // is.
  const Tiles* tiles = nullptr;
  // If it is not null, many float rows are multiplied by a panel that this has turned into floats.
  void (*expand)(const TileProduct& product, float* panel) = nullptr;
};

// Float weights are rounded, if the arithmetic calls for it. `panel` starts as zeros.
void pack_panel(const MatrixProduct& problem, const Format& format, const Weights& weights,
                int64_t first_column, const cpu::Routines& routines, std::byte* panel);

// Whether a matrix of bytes suits `Routines::small_bytes`: each panel has room for its excesses.
bool has_small_pairs(MatrixProduct problem, const Weights& weights, const cpu::Routines& routines);

// What a row or a column is multiplied by to become 16-bit integers. Its norm is then below the
// square root of 2^31, so that no sum of products can overflow. It is 0 for zeros, and NaN for a
// row that is not finite.
float factor_for_shorts(RowSize size, int64_t count);

// Whether bfloat16 holds each value exactly.
bool are_bfloats(std::span<const float> values);

}  // namespace layerprof::engine::cpu::rows
