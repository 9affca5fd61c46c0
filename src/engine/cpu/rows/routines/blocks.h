// Products with weights that are stored in fewer bits than they are multiplied in.

template <int Rows>
using BlockSums = Words[Rows][block_vectors];

// Each of these adds the products of 32 bytes of each row, from `offset` on, to `sums`.

// Without a dot product, x86 multiplies bytes in pairs. With nibbles for weights, 16-bit sums can
// take 8 such pairs. Weights of 8 bits are taken as two nibbles.
template <int Bits>
struct PairedBlocks {
  static constexpr int bits = Bits;

  template <int Rows>
  static HWY_INLINE void add(const std::byte* const (&rows)[Rows], int64_t offset,
                             const std::byte* panel, BlockSums<Rows>& sums) {
    const hn::RebindToSigned<decltype(bytes)> signed_bytes;
    LAYERPROF_UNROLL
    for (int pass = 0; pass < Bits / 4; ++pass) {
      BlockSums<Rows> pairs;
      LAYERPROF_UNROLL
      for (int quad = 0; quad < 8; ++quad) {
        const bool is_high = (Bits == 4 ? quad % 2 : pass) == 1;
        Bytes weights[block_vectors];
        LAYERPROF_UNROLL
        for (int vector = 0; vector < block_vectors; ++vector) {
          const Words packed =
              load_words(panel + (quad * Bits / 8 * block_vectors + vector) * vector_bytes);
          weights[vector] = hn::BitCast(bytes, hn::And(is_high ? hn::ShiftRight<4>(packed) : packed,
                                                       hn::Set(words, 0x0F0F0F0F)));
        }
        LAYERPROF_UNROLL
        for (int row = 0; row < Rows; ++row) {
          const auto input = hn::BitCast(signed_bytes, splat_word(rows[row] + offset + 4 * quad));
          LAYERPROF_UNROLL
          for (int vector = 0; vector < block_vectors; ++vector) {
            Words& sum = pairs[row][vector];
            const Halves term = hn::SatWidenMulPairwiseAdd(halves, weights[vector], input);
            sum = hn::BitCast(words, quad == 0 ? term : hn::Add(hn::BitCast(halves, sum), term));
            pin(sum);
          }
        }
      }
      const Words factor = hn::BitCast(words, hn::Set(halves, pass == 0 ? 1 : 16));
      LAYERPROF_UNROLL
      for (int at = 0; at < Rows * block_vectors; ++at) {
        Words& sum = sums[at / block_vectors][at % block_vectors];
        sum = hn::Add(sum, multiply_pairs(pairs[at / block_vectors][at % block_vectors], factor));
      }
    }
  }
};

#if HWY_ARCH_X86_64 && HWY_TARGET <= HWY_AVX2
template <int Bits>
struct DotBlocks {
  static constexpr int bits = Bits;

  template <int Rows>
  static HWY_INLINE void add(const std::byte* const (&rows)[Rows], int64_t offset,
                             const std::byte* panel, BlockSums<Rows>& sums) {
    LAYERPROF_UNROLL
    for (int quad = 0; quad < 8; ++quad) {
      Words weights[block_vectors];
      LAYERPROF_UNROLL
      for (int vector = 0; vector < block_vectors; ++vector) {
        Words packed =
            load_words(panel + (quad * Bits / 8 * block_vectors + vector) * vector_bytes);
        if (Bits == 4 && quad % 2 == 1) packed = hn::ShiftRight<4>(packed);
        weights[vector] = Bits == 4 ? hn::And(packed, hn::Set(words, 0x0F0F0F0F)) : packed;
      }
      LAYERPROF_UNROLL
      for (int row = 0; row < Rows; ++row) {
        const Words input = splat_word(rows[row] + offset + 4 * quad);
        LAYERPROF_UNROLL
        for (int vector = 0; vector < block_vectors; ++vector) {
          sums[row][vector] = QuadDotProduct::add(sums[row][vector], weights[vector], input);
          pin(sums[row][vector]);
        }
      }
    }
  }
};
#endif

// The floats of a word that holds two bfloat16.
HWY_INLINE Vector first_of_pair(Words pair) { return hn::BitCast(tag, hn::ShiftLeft<16>(pair)); }

HWY_INLINE Vector second_of_pair(Words pair) {
  return hn::BitCast(tag, hn::And(pair, hn::Set(words, -65536)));
}

HWY_INLINE Vector block_scale(const BlockLayout& layout, const std::byte* block, int vector) {
  if (!layout.has_short_scales) return load_floats(block + vector * vector_bytes);
  return vector == 0 ? first_of_pair(load_words(block)) : second_of_pair(load_words(block));
}

HWY_INLINE int64_t scale_bytes(const BlockLayout& layout) {
  return (layout.has_short_scales ? 1 : block_vectors) * vector_bytes;
}

HWY_INLINE int64_t header_bytes(const BlockLayout& layout) {
  return scale_bytes(layout) + (layout.has_zero_points ? block_vectors * vector_bytes : 0);
}

// Fetches all the lines of one step, if there are several.
HWY_INLINE void fetch_step(uintptr_t& prefetch, int64_t step) {
  for (int64_t line = 0; line < step; line += 64) fetch_far(prefetch + line);
  prefetch += step;
}

template <typename Blocks, int Rows>
void multiply_block_tiles(TileProduct& product, int64_t tiles) {
  const BlockLayout layout = product.blocks;
  const int64_t header = header_bytes(layout);
  const int64_t prefetch_step = product.prefetch_step;
  for (; tiles > 0; --tiles) {
    fetch_wanted<Rows, block_vectors>(product);
    Vector totals[Rows][block_vectors];
    start_sums(product, totals);
    const std::byte* rows[Rows];
    LAYERPROF_UNROLL
    for (int row = 0; row < Rows; ++row) rows[row] = product.rows + row * product.row_bytes;
    const std::byte* panel = product.panel;
    uintptr_t prefetch = product.prefetch;
    int64_t offset = 0;
    for (int64_t left = product.depth; left > 0; --left, offset += sizeof(BlockFooter)) {
      fetch_step(prefetch, prefetch_step);
      const std::byte* const block = panel;
      const int64_t footer = offset + layout.size;
      BlockSums<Rows> sums;
      LAYERPROF_UNROLL
      for (int row = 0; row < Rows; ++row) {
        sums[row][0] = sums[row][1] = splat_word(rows[row] + footer + offsetof(BlockFooter, start));
      }
      panel += header;
      do {
        Blocks::add(rows, offset, panel, sums);
        panel += Blocks::bits * block_vectors * vector_bytes;
        offset += 32;
      } while (offset < footer);

      const Vector scales[] = {block_scale(layout, block, 0), block_scale(layout, block, 1)};
      LAYERPROF_UNROLL
      for (int row = 0; row < Rows; ++row) {
        const Vector scale = splat(read<float>(rows[row] + footer));
        LAYERPROF_UNROLL
        for (int vector = 0; vector < block_vectors; ++vector) {
          totals[row][vector] = hn::MulAdd(hn::ConvertTo(tag, sums[row][vector]),
                                           hn::Mul(scale, scales[vector]), totals[row][vector]);
        }
      }
      if (!layout.has_zero_points) continue;
      LAYERPROF_UNROLL
      for (int row = 0; row < Rows; ++row) {
        const Vector sum = splat(read<float>(rows[row] + footer + offsetof(BlockFooter, sum)));
        LAYERPROF_UNROLL
        for (int vector = 0; vector < block_vectors; ++vector) {
          const Vector zeros = load_floats(block + scale_bytes(layout) + vector * vector_bytes);
          totals[row][vector] = hn::NegMulAdd(sum, zeros, totals[row][vector]);
        }
      }
    }
    product.prefetch = prefetch;
    end_tile(product, totals);
  }
}

template <typename Blocks>
constexpr Tiles block_tiles() {
  return tiles_up_to<(registers == 32 ? 6 : 4)>(
      [](auto rows) { return multiply_block_tiles<Blocks, decltype(rows)::value>; });
}

// Each of these calls `visit(position, is_odd, weights)` for each row of a panel, as floats.

struct ShortWeights {
  static constexpr int vectors = panel_vectors;

  template <typename Visit>
  static HWY_INLINE void decode(const TileProduct& product, const Visit& visit) {
    const std::byte* panel = product.panel;
    uintptr_t prefetch = product.prefetch;
    const int64_t prefetch_step = product.prefetch_step;
    const int64_t end = 2 * product.depth;
    for (int64_t position = 0; position < end; position += 2, panel += vectors * vector_bytes) {
      fetch_step(prefetch, prefetch_step);
      LAYERPROF_UNROLL
      for (int half = 0; half < 2; ++half) {
        Vector weights[vectors];
        LAYERPROF_UNROLL
        for (int vector = 0; vector < vectors; ++vector) {
          const Words pair = load_words(panel + vector * vector_bytes);
          weights[vector] = half == 0 ? first_of_pair(pair) : second_of_pair(pair);
        }
        visit(position + half, half, weights);
      }
    }
  }
};

template <int Bits>
struct BlockWeights {
  static constexpr int vectors = block_vectors;

  template <typename Visit>
  static HWY_INLINE void decode(const TileProduct& product, const Visit& visit) {
    const BlockLayout layout = product.blocks;
    const std::byte* panel = product.panel;
    uintptr_t prefetch = product.prefetch;
    const int64_t end = layout.size * product.depth;
    for (int64_t position = 0; position < end;) {
      fetch_step(prefetch, product.prefetch_step);
      Vector scales[vectors];
      Vector zeros[vectors];
      LAYERPROF_UNROLL
      for (int vector = 0; vector < vectors; ++vector) {
        scales[vector] = block_scale(layout, panel, vector);
        zeros[vector] = hn::Mul(scales[vector], splat(1 << (Bits - 1)));
        if (!layout.has_zero_points) continue;
        zeros[vector] = hn::Add(zeros[vector],
                                load_floats(panel + scale_bytes(layout) + vector * vector_bytes));
      }
      panel += header_bytes(layout);
      for (const int64_t stop = position + layout.size; position < stop;
           position += 32 / Bits, panel += vectors * vector_bytes) {
        LAYERPROF_UNROLL
        for (int index = 0; index < 32 / Bits; ++index) {
          Vector weights[vectors];
          LAYERPROF_UNROLL
          for (int vector = 0; vector < vectors; ++vector) {
            const Words shifted = hn::ShiftRightSame(load_words(panel + vector * vector_bytes),
                                                     index % 4 * 8 + index / 4 * 4);
            const Words value = hn::And(shifted, hn::Set(words, (1 << Bits) - 1));
            weights[vector] = hn::MulSub(hn::ConvertTo(tag, value), scales[vector], zeros[vector]);
          }
          visit(position + index, index % 2, weights);
        }
      }
    }
  }
};

template <typename Decoder>
void expand(const TileProduct& product, float* panel) {
  Decoder::decode(product, [=](int64_t position, int /*is_odd*/, const Vector* weights) HWY_ATTR {
    LAYERPROF_UNROLL
    for (int vector = 0; vector < Decoder::vectors; ++vector) {
      store(weights[vector], panel + (position * Decoder::vectors + vector) * lanes);
    }
  });
}

template <typename Decoder, int Rows>
void multiply_decoding_tiles(TileProduct& product, int64_t tiles) {
  constexpr int vectors = Decoder::vectors;
  // A single row has too few sums to hide their latency, so it has a second set for odd positions.
  constexpr bool has_two_sets = Rows == 1;
  for (; tiles > 0; --tiles) {
    Vector sums[Rows][vectors];
    Vector odd_sums[vectors];
    start_sums(product, sums);
    LAYERPROF_UNROLL
    for (Vector& sum : odd_sums) sum = hn::Zero(tag);
    const std::byte* const rows = product.rows;
    const int64_t row_bytes = product.row_bytes;
    Decoder::decode(product, [&](int64_t position, int is_odd, const Vector* weights) HWY_ATTR {
      LAYERPROF_UNROLL
      for (int row = 0; row < Rows; ++row) {
        const Vector input = splat(read<float>(rows + row * row_bytes + 4 * position));
        LAYERPROF_UNROLL
        for (int vector = 0; vector < vectors; ++vector) {
          Vector& sum = has_two_sets && is_odd == 1 ? odd_sums[vector] : sums[row][vector];
          sum = hn::MulAdd(input, weights[vector], sum);
        }
      }
    });
    LAYERPROF_UNROLL
    for (int vector = 0; vector < vectors; ++vector) {
      sums[0][vector] = hn::Add(sums[0][vector], odd_sums[vector]);
    }
    end_tile(product, sums);
  }
}

template <typename Decoder>
constexpr Tiles decoding_tiles() {
  return tiles_up_to<4>(
      [](auto rows) { return multiply_decoding_tiles<Decoder, decltype(rows)::value>; });
}
