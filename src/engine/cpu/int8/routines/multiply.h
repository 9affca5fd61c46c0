// The register tile of an integer matrix product, and the gathering of its rows.

template <typename Product, int Rows, int Vectors>
HWY_INLINE void accumulate_tile(PanelProduct& product, Words (&sums)[Rows][Vectors]) {
  // Counting up to zero from the rows' ends saves the loop a register and a comparison.
  const Word* ends[Rows];
  LAYERPROF_UNROLL
  for (int row = 0; row < Rows; ++row) {
    ends[row] = product.inputs + row * product.input_stride + product.depth;
  }
  const Word* weights = product.weights;
  const int64_t prefetch_step = depth_unit * product.prefetch_step;
  uintptr_t prefetch = product.prefetch;
  int64_t index = -product.depth;
  do {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): it may point past the weights.
    __builtin_prefetch(reinterpret_cast<const void*>(prefetch), 0, 2);
    prefetch += prefetch_step;
    LAYERPROF_UNROLL
    for (int word = 0; word < depth_unit; ++word, weights += Vectors * lanes) {
      Words columns[Vectors];
      LAYERPROF_UNROLL
      for (int vector = 0; vector < Vectors; ++vector) {
        columns[vector] = load(weights + vector * lanes);
      }
      LAYERPROF_UNROLL
      for (int row = 0; row < Rows; ++row) {
        const Words input = hn::Set(words, ends[row][index + word]);
        LAYERPROF_UNROLL
        for (int vector = 0; vector < Vectors; ++vector) {
          sums[row][vector] = Product::add(sums[row][vector], input, columns[vector]);
          pin(sums[row][vector]);
        }
      }
    }
  } while ((index += depth_unit) != 0);
  product.prefetch = prefetch;
}

template <typename Product, int Rows, int Vectors>
void multiply_tiles(PanelProduct& arguments, int64_t tiles) {
  PanelProduct product = arguments;  // A copy, which the stores cannot alias.
  for (; tiles > 0; --tiles) {
    Words sums[Rows][Vectors];
    LAYERPROF_UNROLL
    for (int vector = 0; vector < Vectors; ++vector) {
      const Words start =
          product.starts != nullptr ? load(product.starts + vector * lanes) : hn::Zero(words);
      LAYERPROF_UNROLL
      for (int row = 0; row < Rows; ++row) sums[row][vector] = start;
    }
    accumulate_tile<Product>(product, sums);
    LAYERPROF_UNROLL
    for (int row = 0; row < Rows; ++row, product.sums += product.sum_stride) {
      LAYERPROF_UNROLL
      for (int vector = 0; vector < Vectors; ++vector) {
        store(sums[row][vector], product.sums + vector * lanes);
      }
    }
    product.inputs += Rows * product.input_stride;
  }
  arguments.inputs = product.inputs;
  arguments.sums = product.sums;
  arguments.prefetch = product.prefetch;
}

// A tile needs a register for each sum, for each vector of weights, and for one input. Only the
// widths at which a tile can be tall are compiled.
template <typename Product, int Rows, int Vectors>
constexpr MultiplyTiles tile_if_it_fits() {
  constexpr int64_t room = registers - 1 - Product::spare_registers;
  if constexpr ((Rows + 1) * Vectors <= room && 6 * Vectors <= room) {
    return multiply_tiles<Product, Rows, Vectors>;
  }
  return nullptr;
}

template <typename Product, int Vectors>
constexpr std::array<MultiplyTiles, most_tile_rows> tiles_of_width() {
  return {tile_if_it_fits<Product, 1, Vectors>(), tile_if_it_fits<Product, 2, Vectors>(),
          tile_if_it_fits<Product, 3, Vectors>(), tile_if_it_fits<Product, 4, Vectors>(),
          tile_if_it_fits<Product, 5, Vectors>(), tile_if_it_fits<Product, 6, Vectors>()};
}

template <typename Product>
constexpr TileTable<MultiplyTiles> tiles_of() {
  return {tiles_of_width<Product, 1>(), tiles_of_width<Product, 2>(), tiles_of_width<Product, 3>(),
          tiles_of_width<Product, 4>()};
}

void gather_pairs(const Runs& arguments) {
  Runs runs = arguments;
  for (; runs.count > 0; --runs.count, runs.from += runs.from_step, runs.to += runs.to_step) {
    for (int64_t at = 0; at < runs.length; at += 2 * lanes) {
      hn::StoreU(load_as_halves(runs.from + at), halves, reinterpret_cast<int16_t*>(runs.to) + at);
    }
  }
}

void gather_quads(const Runs& arguments) {
  Runs runs = arguments;
  for (; runs.count > 0; --runs.count, runs.from += runs.from_step, runs.to += runs.to_step) {
    for (int64_t at = 0; at < runs.length; at += 4 * lanes) {
      const Bytes quads = hn::Sub(hn::LoadU(bytes, runs.from + at), hn::Set(bytes, quad_centre));
      hn::StoreU(quads, bytes, reinterpret_cast<uint8_t*>(runs.to) + at);
    }
  }
}

#if HWY_ARCH_X86_64 && HWY_TARGET <= HWY_AVX2
int64_t set_aside(const WordBlock& arguments, std::span<SetAside> found) {
  constexpr uint32_t even_bytes = 0x00FF00FF;
  const WordBlock block = arguments;
  const hn::RebindToSigned<decltype(bytes)> signed_bytes;
  size_t count = 0;
  for (int64_t row = 0; row < block.rows; ++row) {
    Word* const start = block.words + row * block.stride;
    for (int64_t first = 0; first < block.depth; first += lanes) {
      const Halves sums = hn::SatWidenMulPairwiseAdd(
          halves, hn::BitCast(bytes, load(start + first)), hn::Set(signed_bytes, 1));
      const auto is_large = hn::Gt(sums, hn::Set(halves, 256));
      if (HWY_LIKELY(hn::AllFalse(halves, is_large))) continue;
      const Words marks = hn::BitCast(words, hn::VecFromMask(halves, is_large));
      for (uint64_t bits = hn::BitsFromMask(words, hn::Ne(marks, hn::Zero(words))); bits != 0;
           bits &= bits - 1) {
        const int64_t index = first + __builtin_ctzll(bits);
        if (index >= block.depth) break;
        if (count == found.size()) return -1;
        const auto word = static_cast<uint32_t>(start[index]);
        found[count++] = {static_cast<int32_t>(row), static_cast<int32_t>(index),
                          static_cast<Word>(word & ~even_bytes)};
        start[index] = static_cast<Word>(word & even_bytes);
      }
    }
  }
  return static_cast<int64_t>(count);
}

void add_set_aside(std::span<const SetAside> found, const PanelProduct& arguments,
                   int64_t vectors) {
  const PanelProduct product = arguments;
  const int64_t width = vectors * lanes;
  for (int64_t column = 0; column < width; column += lanes) {
    for (const SetAside& word : found) {
      int32_t* const sum = product.sums + word.row * product.sum_stride + column;
      store(SaturatingQuadProduct::add(load(sum), hn::Set(words, word.bytes),
                                       load(product.weights + word.index * width + column)),
            sum);
    }
  }
}

void widen_panel(const Word* quads, int64_t depth, int64_t vectors, Word* pairs) {
  const int64_t width = vectors * lanes;
  for (int64_t row = 0; row < depth; ++row, quads += width, pairs += 2 * width) {
    for (int64_t column = 0; column < width; column += lanes) {
      const Halves packed = hn::BitCast(halves, load(quads + column));
      const Halves even = hn::ShiftRight<8>(hn::ShiftLeft<8>(packed));
      const Halves odd = hn::ShiftRight<8>(packed);
      store(hn::BitCast(words, hn::InterleaveEven(halves, even, odd)), pairs + column);
      store(hn::BitCast(words, hn::InterleaveOdd(halves, even, odd)), pairs + width + column);
    }
  }
}
#endif
