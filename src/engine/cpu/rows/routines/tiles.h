// The register tiles of matrix products. Like the other files of this folder, it is a part of
// ../routines.cpp, which includes it once for each instruction set.

constexpr int panel_vectors = registers == 32 ? 4 : 2;
constexpr int panel_rows = 6;
constexpr int64_t vector_bytes = 4 * lanes;

template <typename Value>
HWY_INLINE Value read(const std::byte* from) {
  Value value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

HWY_INLINE Words load_words(const std::byte* from) {
  return load(reinterpret_cast<const int32_t*>(from));
}

HWY_INLINE Vector load_floats(const std::byte* from) {
  return load(reinterpret_cast<const float*>(from));
}

HWY_INLINE Words splat_word(const std::byte* from) { return hn::Set(words, read<int32_t>(from)); }

// Into the second-level cache. The address need not exist.
HWY_INLINE void fetch_far(uintptr_t address) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);
}

// The kinds of term that a tile adds up. `Sum` is the type of all their vectors.

struct FloatTerms {
  using Sum = Vector;
  static HWY_INLINE Sum input(const std::byte* from) { return splat(read<float>(from)); }
  static HWY_INLINE Sum weights(const std::byte* from, int vector) {
    return load_floats(from + vector * vector_bytes);
  }
  static HWY_INLINE Sum add(Sum sum, Sum left, Sum right) { return hn::MulAdd(left, right, sum); }
};

template <typename Product>
struct IntegerTerms {
  using Sum = Words;
  static HWY_INLINE Sum input(const std::byte* from) { return splat_word(from); }
  static HWY_INLINE Sum weights(const std::byte* from, int vector) {
    return load_words(from + vector * vector_bytes);
  }
  static HWY_INLINE Sum add(Sum sum, Sum left, Sum right) {
    sum = Product::add(sum, left, right);
    pin(sum);
    return sum;
  }
};

struct WidenedBytes : IntegerTerms<PairProduct> {
  static HWY_INLINE Sum weights(const std::byte* from, int vector) {
    const hn::Rebind<int8_t, decltype(halves)> narrow;
    const auto* const pairs = reinterpret_cast<const int8_t*>(from + vector * vector_bytes / 2);
    return hn::BitCast(words, hn::PromoteTo(halves, hn::LoadU(narrow, pairs)));
  }
};

#if HWY_ARCH_X86_64 && HWY_TARGET == HWY_AVX3
struct BfloatTerms : FloatTerms {
  static HWY_INLINE Sum add(Sum sum, Sum left, Sum right) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(left.raw), "v"(right.raw));
    return sum;
  }
};
#endif

template <int Rows, int Vectors>
HWY_INLINE void fetch_wanted(const TileProduct& product) {
  if (product.wanted == nullptr) return;
  for (int row = 0; row < Rows; ++row) {
    LAYERPROF_UNROLL
    for (int64_t column = 0; column < Vectors * lanes; column += line_floats) {
      fetch(product.output, row * product.output_stride + column);
      fetch(product.wanted, row * product.wanted_stride + column);
    }
  }
}

template <int Rows, int Vectors>
HWY_INLINE void start_sums(const TileProduct& product, Vector (&sums)[Rows][Vectors]) {
  const float* const start = product.start;
  LAYERPROF_UNROLL
  for (int at = 0; at < Rows * Vectors; ++at) sums[at / Vectors][at % Vectors] = hn::Zero(tag);
  if (start == nullptr) return;
  LAYERPROF_UNROLL
  for (int vector = 0; vector < Vectors; ++vector) {
    const float* const factors = product.factors;
    const Vector factor = factors != nullptr ? load(factors + vector * lanes) : splat(1);
    LAYERPROF_UNROLL
    for (int row = 0; row < Rows; ++row) {
      sums[row][vector] =
          hn::Mul(load(start + row * product.start_stride + vector * lanes), factor);
    }
  }
}

template <int Rows, int Vectors>
HWY_INLINE void start_sums(const TileProduct& /*product*/, Words (&sums)[Rows][Vectors]) {
  LAYERPROF_UNROLL
  for (int at = 0; at < Rows * Vectors; ++at) sums[at / Vectors][at % Vectors] = hn::Zero(words);
}

// Stores the sums, and moves on to the next tile.
template <typename Sum, int Rows, int Vectors>
HWY_INLINE void end_tile(TileProduct& product, Sum (&sums)[Rows][Vectors]) {
  float* output = product.output;
  const int64_t stride = product.output_stride;
  LAYERPROF_UNROLL
  for (int row = 0; row < Rows; ++row, output += stride) {
    LAYERPROF_UNROLL
    for (int vector = 0; vector < Vectors; ++vector) {
      store(hn::BitCast(tag, sums[row][vector]), output + vector * lanes);
    }
  }
  product.output = output;
  product.rows += Rows * product.row_bytes;
  if (product.start != nullptr) product.start += Rows * product.start_stride;
  if (product.wanted != nullptr) product.wanted += Rows * product.wanted_stride;
}

template <typename Terms, int Rows, int Vectors>
void multiply_tiles(TileProduct& product, int64_t tiles) {
  using Sum = typename Terms::Sum;
  for (; tiles > 0; --tiles) {
    fetch_wanted<Rows, Vectors>(product);
    Sum sums[Rows][Vectors];
    start_sums(product, sums);
    const std::byte* rows[Rows];
    LAYERPROF_UNROLL
    for (int row = 0; row < Rows; ++row) rows[row] = product.rows + row * product.row_bytes;
    const int64_t word_bytes = product.word_bytes;
    const int64_t panel_bytes = product.panel_bytes;
    const int64_t prefetch_step = product.prefetch_step;
    const std::byte* panel = product.panel;
    uintptr_t prefetch = product.prefetch;
    int64_t offset = 0;
    for (int64_t left = product.depth; left > 0; --left) {
      Sum weights[Vectors];
      LAYERPROF_UNROLL
      for (int vector = 0; vector < Vectors; ++vector)
        weights[vector] = Terms::weights(panel, vector);
      fetch_far(prefetch);
      LAYERPROF_UNROLL
      for (int row = 0; row < Rows; ++row) {
        const Sum input = Terms::input(rows[row] + offset);
        LAYERPROF_UNROLL
        for (int vector = 0; vector < Vectors; ++vector) {
          sums[row][vector] = Terms::add(sums[row][vector], input, weights[vector]);
        }
      }
      panel += panel_bytes;
      prefetch += prefetch_step;
      offset += word_bytes;
    }
    product.prefetch = prefetch;
    end_tile(product, sums);
  }
}

// `make(std::integral_constant<int, rows>)` gives the routine of each height.
template <int Tallest, typename Make>
constexpr Tiles tiles_up_to(const Make& make) {
  return [&]<int... Index>(std::integer_sequence<int, Index...>) {
    return Tiles{{make(std::integral_constant<int, Index + 1>())...}, Tallest};
  }(std::make_integer_sequence<int, Tallest>());
}

template <typename Terms, int Tallest = panel_rows>
constexpr Tiles panel_tiles() {
  return tiles_up_to<Tallest>(
      [](auto rows) { return multiply_tiles<Terms, decltype(rows)::value, panel_vectors>; });
}

// A tile needs a register for each sum, for each vector of weights, and for one input.
template <int Vectors>
constexpr Tiles float_tiles() {
  constexpr int tallest = std::min<int>((registers - 1) / Vectors - 1, most_tile_rows);
  return tiles_up_to<(Vectors <= panel_vectors ? tallest : 0)>(
      [](auto rows) { return multiply_tiles<FloatTerms, decltype(rows)::value, Vectors>; });
}
