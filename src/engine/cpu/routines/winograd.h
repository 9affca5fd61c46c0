// Winograd's transforms of inputs and outputs, with a channel in each lane. All interpolate at 0
// and infinity; F(2,3) also at ±1, F(4,3) at ±a and ±b, and F(6,3) at ±1, ±2 and ±1/2. winograd.cpp
// holds the matching transforms of the weights.

HWY_INLINE Vector add_scaled(Vector base, float factor, Vector value) {
  return hn::MulAdd(splat(factor), value, base);
}

// t = B^T d
template <int Side>
HWY_INLINE void transform_input(const Vector (&d)[Side + 2], Vector (&t)[Side + 2]) {
  if constexpr (Side == 2) {
    t[0] = hn::Sub(d[0], d[2]);
    t[1] = hn::Add(d[1], d[2]);
    t[2] = hn::Sub(d[2], d[1]);
    t[3] = hn::Sub(d[1], d[3]);
  } else if constexpr (Side == 4) {
    constexpr auto a = winograd4_points[0];
    constexpr auto b = winograd4_points[1];
    const Vector even_a = add_scaled(d[4], -b * b, d[2]);
    const Vector odd_a = add_scaled(d[3], -b * b, d[1]);
    const Vector even_b = add_scaled(d[4], -a * a, d[2]);
    const Vector odd_b = add_scaled(d[3], -a * a, d[1]);
    t[0] = add_scaled(even_a, -a * a, add_scaled(d[2], -b * b, d[0]));
    t[1] = add_scaled(even_a, a, odd_a);
    t[2] = hn::NegMulAdd(splat(a), odd_a, even_a);
    t[3] = add_scaled(even_b, b, odd_b);
    t[4] = hn::NegMulAdd(splat(b), odd_b, even_b);
    t[5] = add_scaled(add_scaled(d[5], -b * b, d[3]), -a * a, odd_a);
  } else {
    t[0] = add_scaled(hn::Sub(d[0], d[6]), 5.25F, hn::Sub(d[4], d[2]));
    t[7] = add_scaled(hn::Sub(d[7], d[1]), 5.25F, hn::Sub(d[3], d[5]));
    const Vector even_one = add_scaled(hn::Add(d[2], d[6]), -4.25F, d[4]);
    const Vector odd_one = add_scaled(hn::Add(d[1], d[5]), -4.25F, d[3]);
    t[1] = hn::Add(even_one, odd_one);
    t[2] = hn::Sub(even_one, odd_one);
    const Vector even_two = add_scaled(d[6], 0.25F, add_scaled(d[2], -5, d[4]));
    const Vector odd_two = add_scaled(add_scaled(d[1], -5, d[3]), 4, d[5]);
    t[3] = add_scaled(even_two, 0.5F, odd_two);
    t[4] = hn::NegMulAdd(splat(0.5F), odd_two, even_two);
    const Vector even_half = add_scaled(add_scaled(d[6], -5, d[4]), 4, d[2]);
    const Vector odd_half = add_scaled(add_scaled(d[5], -5, d[3]), 4, d[1]);
    t[5] = add_scaled(even_half, 0.5F, odd_half);
    t[6] = hn::NegMulAdd(splat(0.5F), odd_half, even_half);
  }
}

// y = A^T m
template <int Side>
HWY_INLINE void transform_output(const Vector (&m)[Side + 2], Vector (&y)[Side]) {
  const Vector even_one = hn::Add(m[1], m[2]);
  const Vector odd_one = hn::Sub(m[1], m[2]);
  if constexpr (Side == 2) {
    y[0] = hn::Add(m[0], even_one);
    y[1] = hn::Sub(odd_one, m[3]);
  } else {
    const Vector even_two = hn::Add(m[3], m[4]);
    const Vector odd_two = hn::Sub(m[3], m[4]);
    y[0] = hn::Add(hn::Add(m[0], even_one), even_two);
    if constexpr (Side == 4) {
      constexpr auto a = winograd4_points[0];
      constexpr auto b = winograd4_points[1];
      y[1] = add_scaled(hn::Mul(splat(a), odd_one), b, odd_two);
      y[2] = add_scaled(hn::Mul(splat(a * a), even_one), b * b, even_two);
      y[3] = add_scaled(add_scaled(m[5], a * a * a, odd_one), b * b * b, odd_two);
    } else {
      const Vector even_half = hn::Add(m[5], m[6]);
      const Vector odd_half = hn::Sub(m[5], m[6]);
      y[0] = hn::Add(y[0], even_half);
      y[1] = add_scaled(add_scaled(odd_one, 2, odd_two), 0.5F, odd_half);
      y[2] = add_scaled(add_scaled(even_one, 4, even_two), 0.25F, even_half);
      y[3] = add_scaled(add_scaled(odd_one, 8, odd_two), 0.125F, odd_half);
      y[4] = add_scaled(add_scaled(even_one, 16, even_two), 0.0625F, even_half);
      y[5] = add_scaled(add_scaled(hn::Add(odd_one, m[7]), 32, odd_two), 0.03125F, odd_half);
    }
  }
}

// Channels are taken this many at a time through one dimension and then the other: whole cache
// lines are used at once, and the half-transformed tile stays in the first-level cache. A tile
// touches more rows and planes than the processor can follow, so the next tile's are fetched by
// hand.
constexpr int64_t transform_channels = 32;

template <int Side, bool AtEdge>
HWY_INLINE void transform_input_columns(const WinogradInput tile, int64_t first, int64_t count,
                                        float* HWY_RESTRICT half) {
  constexpr int size = Side + 2;
  for (int column = 0; column < size; ++column) {
    const uint32_t inside = (tile.column_mask >> column & 1) != 0 ? tile.row_mask : 0;
    for (int64_t channel = 0; channel < count; channel += lanes) {
      int64_t at = tile.origin + column * tile.column_step + first + channel;
      Vector pixels[size];
      LAYERPROF_UNROLL
      for (int row = 0; row < size; ++row, at += tile.row_step) {
        pixels[row] = !AtEdge || (inside >> row & 1) != 0 ? load(tile.image + at) : hn::Zero(tag);
        fetch(tile.image, at + Side * tile.column_step);
      }
      Vector results[size];
      transform_input<Side>(pixels, results);
      LAYERPROF_UNROLL
      for (int row = 0; row < size; ++row) {
        store(results[row], half + (row * size + column) * transform_channels + channel);
      }
    }
  }
}

template <int Side>
void winograd_input(const WinogradInput& arguments) {
  constexpr int size = Side + 2;
  const WinogradInput tile = arguments;  // A copy, which the stores cannot alias.
  const bool at_edge = (tile.row_mask & tile.column_mask) != (1U << size) - 1;
  HWY_ALIGN float half[size * size * transform_channels];
  for (int64_t first = 0; first < tile.channels; first += transform_channels) {
    const int64_t count = std::min(transform_channels, tile.channels - first);
    if (at_edge) {
      transform_input_columns<Side, true>(tile, first, count, half);
    } else {
      transform_input_columns<Side, false>(tile, first, count, half);
    }
    for (int row = 0; row < size; ++row) {
      for (int64_t channel = 0; channel < count; channel += lanes) {
        Vector values[size];
        LAYERPROF_UNROLL
        for (int column = 0; column < size; ++column) {
          values[column] = load(half + (row * size + column) * transform_channels + channel);
        }
        Vector results[size];
        transform_input<Side>(values, results);
        float* const planes = tile.planes + row * size * tile.plane_stride + first + channel;
        LAYERPROF_UNROLL
        for (int column = 0; column < size; ++column) {
          store(results[column], planes + column * tile.plane_stride);
          fetch(planes + column * tile.plane_stride, transform_channels);
        }
      }
    }
  }
}

// Finishes one vector of channels of one row of the tile, which starts `offset` into the output.
template <int Side>
HWY_INLINE void finish_output_row(const WinogradOutput& tile, const Vector (&sums)[Side],
                                  int64_t offset, int64_t channel, const Finish& addressable) {
  const Vector bias = load(tile.finish.bias + channel);
  if (HWY_LIKELY(channel + lanes <= tile.channels)) {
    LAYERPROF_UNROLL
    for (int column = 0; column < Side; ++column) {
      if (column == tile.columns) break;
      finish_whole(hn::Add(sums[column], bias), tile.finish, tile.output,
                   offset + column * tile.column_step);
      fetch(tile.output, offset + (column + Side) * tile.column_step);
    }
    return;
  }
  float spilled[Side][lanes];
  LAYERPROF_UNROLL
  for (int column = 0; column < Side; ++column) store(hn::Add(sums[column], bias), spilled[column]);
  for (int64_t column = 0; column < tile.columns; ++column) {
    finish_part(spilled[column], addressable, tile.output, offset + column * tile.column_step,
                tile.channels - channel);
  }
}

template <int Side>
void winograd_output(const WinogradOutput& arguments) {
  constexpr int size = Side + 2;
  const WinogradOutput tile = arguments;
  HWY_ALIGN float half[Side * size * transform_channels];
  for (int64_t first = 0; first < tile.channels; first += transform_channels) {
    const int64_t count = std::min(transform_channels, tile.channels - first);
    for (int column = 0; column < size; ++column) {
      for (int64_t channel = 0; channel < count; channel += lanes) {
        const float* const planes = tile.planes + column * tile.plane_stride + first + channel;
        Vector values[size];
        LAYERPROF_UNROLL
        for (int row = 0; row < size; ++row) {
          values[row] = load(planes + row * size * tile.plane_stride);
          fetch(planes + row * size * tile.plane_stride, transform_channels);
        }
        Vector results[Side];
        transform_output<Side>(values, results);
        LAYERPROF_UNROLL
        for (int row = 0; row < Side; ++row) {
          store(results[row], half + (row * size + column) * transform_channels + channel);
        }
      }
    }
    for (int64_t row = 0; row < tile.rows; ++row) {
      for (int64_t channel = 0; channel < count; channel += lanes) {
        Vector values[size];
        LAYERPROF_UNROLL
        for (int column = 0; column < size; ++column) {
          values[column] = load(half + (row * size + column) * transform_channels + channel);
        }
        Vector sums[Side];
        transform_output<Side>(values, sums);
        finish_output_row<Side>(tile, sums, row * tile.row_step + first + channel, first + channel,
                                arguments.finish);
      }
    }
  }
}
