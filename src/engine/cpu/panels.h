// What the kernels that are matrix products share: weights in panels as wide as a register tile,
// and rows cut into tiles.
#pragma once

#include <span>
#include <type_traits>
#include <vector>

#include "engine/cpu/kernel.h"

namespace layerprof::engine::cpu {

// Adjacent output channels of one group.
struct Panel {
  int64_t first_output;
  int64_t columns;
  int64_t vectors;
  int64_t width;        // `vectors` in lanes.
  int64_t first_input;  // The group's first input channel.
  int64_t widths_before;
};

// Groups that are too narrow to fill a vector are computed several at a time, as one group with
// zeros among its weights.
ConvShape merge_groups(ConvShape problem, int64_t lanes);

std::vector<Panel> cut_panels(const ConvShape& problem, int64_t tile_vectors, int64_t lanes);

inline int64_t total_width(const std::vector<Panel>& panels) {
  return panels.back().widths_before + panels.back().width;
}

// Divides the panels into `parts` nearly equal ranges, and returns one.
inline std::span<const Panel> share_of(std::span<const Panel> panels, int64_t part, int64_t parts) {
  return {panels.begin() + std::ssize(panels) * part / parts,
          panels.begin() + std::ssize(panels) * (part + 1) / parts};
}

inline int64_t channels_of(std::span<const Panel> panels) {
  return panels.back().first_output + panels.back().columns - panels.front().first_output;
}

// Writes the panel's weights as [tap][input channel][width]. Unused columns become zeros.
void pack_panel(const ConvShape& problem, const Weights& weights, const Panel& panel,
                const Routines& routines, float* packed);

template <typename Routine>
bool has_tile(const TileTable<Routine>& tiles, const Choice& choice) {
  return choice.tile_vectors <= most_tile_vectors && choice.tile_rows <= most_tile_rows &&
         tiles[choice.tile_vectors - 1][choice.tile_rows - 1] != nullptr;
}

// Memory to prefetch. Its size is `lanes_per_depth` for each row of the current panel's weights.
struct Ahead {
  const void* start;
  int64_t lanes_per_depth;
};

// Rows as register tiles whose heights differ by at most one. That is faster than full tiles and a
// remainder, since a short tile has too few sums to hide the latency of its multiply-adds.
class RowTiles {
 public:
  RowTiles(int64_t rows, int64_t tile_rows)
      : count_(divide_up(rows, tile_rows)), height_(rows / count_), taller_(rows % count_) {}

  // Multiplies the rows by one panel, and prefetches `ahead` at an even rate while it does.
  template <typename Product>
  void multiply(const TileTable<void (*)(Product&, int64_t)>& tiles, const Panel& panel,
                std::type_identity_t<Product> product, Ahead ahead) const {
    product.prefetch = reinterpret_cast<uintptr_t>(ahead.start);
    product.prefetch_step = divide_up(ahead.lanes_per_depth * float_bytes, count_);
    const auto& by_height = tiles[panel.vectors - 1];
    if (taller_ > 0) by_height[height_](product, taller_);
    by_height[height_ - 1](product, count_ - taller_);
  }

 private:
  int64_t count_;
  int64_t height_;
  int64_t taller_;
};

// The operands of a float problem.
struct FloatOperands {
  explicit FloatOperands(const Operands& operands)
      : input(static_cast<const float*>(operands.input)),
        packed_weights(static_cast<const float*>(operands.packed_weights)),
        bias(operands.bias),
        residual(static_cast<const float*>(operands.residual)),
        activation(operands.activation),
        output(static_cast<float*>(operands.output)) {}

  const float* input;
  const float* packed_weights;
  const float* bias;
  const float* residual;
  const Activation* activation;
  float* output;
};

// The bias, residual and clamp, which are applied in registers. `offset` is the first output's
// index, and `channel` is its channel.
inline Finish finish_at(const FloatOperands& operands, int64_t offset, int64_t channel) {
  return {.bias = operands.bias + channel,
          .residual = operands.residual != nullptr ? operands.residual + offset : nullptr,
          .clamps = operands.activation->kind == Activation::Kind::clamp,
          .low = operands.activation->alpha,
          .high = operands.activation->beta};
}

// Applies any other activation, while the results are still in the cache.
inline void activate_in_place(const Routines& routines, const Activation& activation,
                              int64_t first_channel, const Block& block) {
  if (activation.kind == Activation::Kind::none || activation.kind == Activation::Kind::clamp) {
    return;
  }
  // Narrow rows would each end in part of a vector.
  const bool is_one_run =
      block.columns == block.row_stride && activation.kind != Activation::Kind::leaky_slopes;
  const Block shaped = is_one_run ? Block{block.data, 0, 1, block.rows * block.columns} : block;
  routines.activate(activation, first_channel, {shaped.data, shaped.row_stride}, shaped);
}

}  // namespace layerprof::engine::cpu
