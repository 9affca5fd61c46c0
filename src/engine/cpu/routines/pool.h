// Pooling of one window, with a channel in each lane, and sums of adjacent values.

// Each row is summed separately, which keeps the rounding error of a global average small.
template <bool IsMax, int Vectors>
HWY_INLINE void pool_vectors(const PoolWindow& window, int64_t channel) {
  // As in the runtime, the maximum of a window that is all padding is the lowest finite number.
  using Limits = std::numeric_limits<float>;
  const bool is_empty = window.rows == 0 || window.columns == 0;
  const Vector neutral = splat(!IsMax ? 0 : is_empty ? Limits::lowest() : -Limits::infinity());
  Vector totals[Vectors];
  hn::Mask<Tag> has_nan[Vectors];  // x86's maximum would drop a NaN.
  LAYERPROF_UNROLL
  for (int vector = 0; vector < Vectors; ++vector) {
    totals[vector] = neutral;
    has_nan[vector] = hn::MaskFalse(tag);
  }
  for (int64_t row = 0; row < window.rows; ++row) {
    Vector parts[Vectors];
    LAYERPROF_UNROLL
    for (int vector = 0; vector < Vectors; ++vector) {
      parts[vector] = IsMax ? totals[vector] : neutral;
    }
    for (int64_t column = 0; column < window.columns; ++column) {
      const float* const pixel =
          window.input + row * window.row_step + column * window.column_step + channel;
      LAYERPROF_UNROLL
      for (int vector = 0; vector < Vectors; ++vector) {
        const Vector value = load(pixel + vector * lanes);
        parts[vector] = IsMax ? hn::Max(parts[vector], value) : hn::Add(parts[vector], value);
        if constexpr (IsMax) has_nan[vector] = hn::Or(has_nan[vector], hn::IsNaN(value));
      }
    }
    LAYERPROF_UNROLL
    for (int vector = 0; vector < Vectors; ++vector) {
      totals[vector] = IsMax ? parts[vector] : hn::Add(totals[vector], parts[vector]);
    }
  }
  LAYERPROF_UNROLL
  for (int vector = 0; vector < Vectors; ++vector, channel += lanes) {
    const Vector result = IsMax ? hn::IfThenElse(has_nan[vector], hn::NaN(tag), totals[vector])
                                : hn::Mul(totals[vector], splat(window.scale));
    if (Vectors > 1 || channel + lanes <= window.channels) {
      store(result, window.output + channel);
    } else {
      store_part(result, window.output + channel, window.channels - channel);
    }
  }
}

template <bool IsMax>
void pool(const PoolWindow& arguments) {
  const PoolWindow window = arguments;  // A copy, which the stores cannot alias.
  int64_t channel = 0;
  for (; channel + 4 * lanes <= window.channels; channel += 4 * lanes) {
    pool_vectors<IsMax, 4>(window, channel);
  }
  for (; channel < window.channels; channel += lanes) pool_vectors<IsMax, 1>(window, channel);
}

// Long runs are summed in pieces, for the same reason.
void sum_runs(const float* input, int64_t count, std::span<float> output) {
  constexpr int64_t piece = 128 * lanes;
  for (float& result : output) {
    Vector total = hn::Zero(tag);
    int64_t at = 0;
    while (at + lanes <= count) {
      Vector part = hn::Zero(tag);
      for (const int64_t end = std::min(count, at + piece); at + lanes <= end; at += lanes) {
        part = hn::Add(part, load(input + at));
      }
      total = hn::Add(total, part);
    }
    if (at < count) total = hn::Add(total, load_part(input + at, count - at));
    result = hn::ReduceSum(tag, total);
    input += count;
  }
}
