// The register tile of a matrix product, in which all but depthwise convolutions spend their time.

template <int Rows, int Vectors>
using Tile = Vector[Rows][Vectors];

// With a large dilation on a small image, most segments lie wholly in the padding.
template <int Rows>
HWY_INLINE bool is_all_padding(const PanelProduct& product, int64_t segment) {
  for (int row = 0; row < Rows; ++row) {
    if (product.sources[row * product.segments + segment] != product.zeros) return false;
  }
  return true;
}

template <int Rows, int Vectors>
HWY_INLINE void accumulate_tile(PanelProduct& product, Tile<Rows, Vectors>& sums) {
  const int64_t segments = product.segments;
  const int64_t depth = product.depth;
  const int64_t prefetch_step = product.prefetch_step;
  const float* weights = product.weights;
  uintptr_t prefetch = product.prefetch;
  for (int64_t segment = 0; segment < segments; ++segment) {
    if (HWY_UNLIKELY(is_all_padding<Rows>(product, segment))) {
      weights += depth * Vectors * lanes;
      prefetch += depth * prefetch_step;
      continue;
    }
    // Counting up to zero from the rows' ends saves the loop a register and a comparison.
    const float* ends[Rows];
    LAYERPROF_UNROLL
    for (int row = 0; row < Rows; ++row) {
      ends[row] = product.sources[row * segments + segment] + product.source_offset + depth;
    }
    int64_t index = -depth;
    do {
      Vector columns[Vectors];
      LAYERPROF_UNROLL
      for (int vector = 0; vector < Vectors; ++vector) {
        columns[vector] = load(weights + vector * lanes);
      }
      weights += Vectors * lanes;
      // NOLINTNEXTLINE(performance-no-int-to-ptr): it may point past the weights.
      __builtin_prefetch(reinterpret_cast<const void*>(prefetch), 0, 2);
      prefetch += prefetch_step;
      LAYERPROF_UNROLL
      for (int row = 0; row < Rows; ++row) {
        const Vector value = splat(ends[row][index]);
        LAYERPROF_UNROLL
        for (int vector = 0; vector < Vectors; ++vector) {
          sums[row][vector] = hn::MulAdd(value, columns[vector], sums[row][vector]);
        }
      }
    } while (++index != 0);
  }
  product.prefetch = prefetch;
}

// For a panel whose last vector is not full. `sums` is the tile, row by row.
HWY_NOINLINE void finish_ragged_tile(const PanelProduct& arguments, const float* sums,
                                     int64_t rows) {
  const PanelProduct product = arguments;  // A copy, which the stores cannot alias.
  // If the rows are adjacent, surplus lanes may land on the next ones, which are written later.
  const int64_t end = product.columns == product.output_stride ? rows * product.columns : 0;
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < product.columns; column += lanes, sums += lanes) {
      const int64_t offset = row * product.output_stride + column;
      if (column + lanes <= product.columns || offset + lanes <= end) {
        finish_whole(load(sums), product.finish, product.output, offset);
      } else {
        finish_part(sums, arguments.finish, product.output, offset, product.columns - column);
      }
    }
  }
}

template <int Rows, int Vectors>
HWY_INLINE void finish_tile(const PanelProduct& product, Tile<Rows, Vectors>& sums) {
  constexpr int count = Rows * Vectors;
  if (HWY_UNLIKELY(product.columns != Vectors * lanes)) {
    float spilled[count * lanes];
    LAYERPROF_UNROLL
    for (int at = 0; at < count; ++at)
      store(sums[at / Vectors][at % Vectors], spilled + at * lanes);
    finish_ragged_tile(product, spilled, Rows);
    return;
  }
  const int64_t stride = product.output_stride;
  if (const float* residual = product.finish.residual) {
    LAYERPROF_UNROLL
    for (int row = 0; row < Rows; ++row, residual += stride) {
      LAYERPROF_UNROLL
      for (int vector = 0; vector < Vectors; ++vector) {
        sums[row][vector] = hn::Add(sums[row][vector], load(residual + vector * lanes));
      }
    }
  }
  if (product.finish.clamps) {
    const Vector low = splat(product.finish.low);
    const Vector high = splat(product.finish.high);
    LAYERPROF_UNROLL
    for (int at = 0; at < count; ++at) {
      sums[at / Vectors][at % Vectors] = clamp(sums[at / Vectors][at % Vectors], low, high);
    }
  }
  float* output = product.output;
  LAYERPROF_UNROLL
  for (int row = 0; row < Rows; ++row, output += stride) {
    LAYERPROF_UNROLL
    for (int vector = 0; vector < Vectors; ++vector) {
      store(sums[row][vector], output + vector * lanes);
    }
  }
}

template <int Rows, int Vectors>
HWY_INLINE void fetch_tile(const float* tile, int64_t stride) {
  LAYERPROF_UNROLL
  for (int row = 0; row < Rows; ++row) {
    LAYERPROF_UNROLL
    for (int64_t column = 0; column < Vectors * lanes; column += line_floats)
      fetch(tile, row * stride + column);
  }
}

template <int Rows, int Vectors>
void multiply_tiles(PanelProduct& product, int64_t tiles) {
  for (; tiles > 0; --tiles) {
    Tile<Rows, Vectors> sums;
    const float* const bias = product.finish.bias;
    LAYERPROF_UNROLL
    for (int vector = 0; vector < Vectors; ++vector) {
      const Vector start = bias != nullptr ? load(bias + vector * lanes) : hn::Zero(tag);
      LAYERPROF_UNROLL
      for (int row = 0; row < Rows; ++row) sums[row][vector] = start;
    }
    // The tile's results go to rows that lie far apart, which the hardware does not prefetch.
    if (bias != nullptr) {
      fetch_tile<Rows, Vectors>(product.output, product.output_stride);
      if (const float* residual = product.finish.residual)
        fetch_tile<Rows, Vectors>(residual, product.output_stride);
    }
    accumulate_tile<Rows, Vectors>(product, sums);
    finish_tile<Rows, Vectors>(product, sums);
    product.sources += Rows * product.segments;
    product.output += Rows * product.output_stride;
    if (product.finish.residual != nullptr) product.finish.residual += Rows * product.output_stride;
  }
}

// A tile needs a register for each sum, for each vector of weights, and for one input.
template <int Rows, int Vectors>
constexpr MultiplyTiles tile_if_it_fits() {
  if constexpr ((Rows + 1) * Vectors + 1 <= registers) return multiply_tiles<Rows, Vectors>;
  return nullptr;
}

template <int Vectors>
constexpr std::array<MultiplyTiles, most_tile_rows> tiles_of_width() {
  return {tile_if_it_fits<1, Vectors>(), tile_if_it_fits<2, Vectors>(),
          tile_if_it_fits<3, Vectors>(), tile_if_it_fits<4, Vectors>(),
          tile_if_it_fits<5, Vectors>(), tile_if_it_fits<6, Vectors>(),
          tile_if_it_fits<7, Vectors>(), tile_if_it_fits<8, Vectors>()};
}
