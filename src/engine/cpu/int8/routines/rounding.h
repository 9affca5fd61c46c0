// From sums and floats to bytes, and back.

// One rounding, as on processors that have the instruction, so that all give the same bytes. The
// product of two floats is exact in a double.
HWY_INLINE Vector fused_multiply_add(Vector left, Vector right, Vector addend) {
#if HWY_NATIVE_FMA
  return hn::MulAdd(left, right, addend);
#else
  const hn::Repartition<double, Tag> doubles;
  const hn::Half<Tag> half;
  const auto lower =
      hn::MulAdd(hn::PromoteLowerTo(doubles, left), hn::PromoteLowerTo(doubles, right),
                 hn::PromoteLowerTo(doubles, addend));
  const auto upper =
      hn::MulAdd(hn::PromoteUpperTo(doubles, left), hn::PromoteUpperTo(doubles, right),
                 hn::PromoteUpperTo(doubles, addend));
  return hn::Combine(tag, hn::DemoteTo(half, upper), hn::DemoteTo(half, lower));
#endif
}

// Adding 1.5 * 2^23 rounds a small float to an integer, and leaves that in the low bits.
constexpr float rounder = 12582912.0F;
constexpr int32_t rounder_bits = 0x4B400000;

HWY_INLINE Vector add_rounder(Vector value, const Rounding& rounding) {
  return hn::Add(clamp(value, splat(rounding.low), splat(rounding.high)), splat(rounder));
}

HWY_INLINE Words round_to_words(Vector value, const Rounding& rounding) {
  return hn::Sub(hn::BitCast(words, add_rounder(value, rounding)),
                 hn::Set(words, rounder_bits - rounding.zero));
}

HWY_INLINE Vector round_to_floats(Vector value, const Rounding& rounding) {
  return hn::Sub(add_rounder(value, rounding), splat(rounder - static_cast<float>(rounding.zero)));
}

HWY_INLINE Words add_bytes(Vector first, Vector second, const Addition& addition) {
  const Vector rest =
      fused_multiply_add(second, splat(addition.second_ratio), splat(addition.offset));
  return round_to_words(fused_multiply_add(first, splat(addition.first_ratio), rest),
                        addition.rounding);
}

// Partial vectors are rare and need a lot of code, so these are not inlined.
HWY_NOINLINE Words load_some_bytes(const uint8_t* from, int64_t count) {
  return hn::PromoteTo(words, hn::LoadN(word_lane_bytes, from, count));
}

HWY_NOINLINE void store_some_bytes(Words value, uint8_t* to, int64_t count) {
  hn::StoreN(hn::DemoteTo(word_lane_bytes, value), word_lane_bytes, to, count);
}

HWY_INLINE Vector load_bytes(const uint8_t* from, int64_t count) {
  return hn::ConvertTo(tag, count == lanes ? load_as_words(from) : load_some_bytes(from, count));
}

// Writes `count` bytes. `compute(at, count)` gives those from `at` as words, a vector at most.
template <typename Compute>
HWY_INLINE void write_bytes(uint8_t* output, int64_t count, const Compute& compute) {
  int64_t at = 0;
  for (; at + 4 * lanes <= count; at += 4 * lanes) {
    const Halves lower =
        hn::OrderedDemote2To(halves, compute(at, lanes), compute(at + lanes, lanes));
    const Halves upper = hn::OrderedDemote2To(halves, compute(at + 2 * lanes, lanes),
                                              compute(at + 3 * lanes, lanes));
    hn::StoreU(hn::OrderedDemote2To(bytes, lower, upper), bytes, output + at);
  }
  for (; at + lanes <= count; at += lanes) {
    hn::StoreU(hn::DemoteTo(word_lane_bytes, compute(at, lanes)), word_lane_bytes, output + at);
  }
  if (at < count) store_some_bytes(compute(at, count - at), output + at, count - at);
}

// Likewise for floats.
template <typename Compute>
HWY_INLINE void write_floats(float* output, int64_t count, const Compute& compute) {
  int64_t at = 0;
  for (; at + lanes <= count; at += lanes) store(compute(at, lanes), output + at);
  if (at < count) store_part(compute(at, count - at), output + at, count - at);
}

#undef LAYERPROF_LAMBDA
#define LAYERPROF_LAMBDA HWY_ATTR __attribute__((always_inline))

// `finish(offset, value)` writes the row at that offset of the output, given a function from a
// column to the scaled sums there.
template <typename Finish>
HWY_INLINE void for_each_row(const SumBlock& block, const Finish& finish) {
  for (int64_t row = 0; row < block.rows; ++row) {
    const int32_t* const sums = block.sums + row * block.sum_stride;
    finish(row * block.output_stride, [&](int64_t at) LAYERPROF_LAMBDA {
      return fused_multiply_add(hn::ConvertTo(tag, load(sums + at)), load(block.scales + at),
                                load(block.shifts + at));
    });
  }
}

// The next block is usually to the right, in rows too far apart for the hardware to prefetch.
template <bool ResidualIsFirst>
void requantise_and_add(const Conversion conversion, const SumBlock block) {
  auto* const output = static_cast<uint8_t*>(block.output);
  for_each_row(block, [&](int64_t offset, const auto& value) LAYERPROF_LAMBDA {
    fetch(output, offset + block.columns);
    fetch(block.residual, offset + block.columns);
    write_bytes(output + offset, block.columns, [&](int64_t at, int64_t count) LAYERPROF_LAMBDA {
      const Vector own = round_to_floats(value(at), conversion.rounding);
      const Vector other = load_bytes(block.residual + offset + at, count);
      return ResidualIsFirst ? add_bytes(other, own, conversion.addition)
                             : add_bytes(own, other, conversion.addition);
    });
  });
}

void requantise(const Conversion& conversion, const SumBlock& arguments) {
  const SumBlock block = arguments;  // Copies, which the stores cannot alias.
  const Rounding rounding = conversion.rounding;
  if (block.residual != nullptr) {
    if (conversion.residual_is_first) return requantise_and_add<true>(conversion, block);
    return requantise_and_add<false>(conversion, block);
  }
  if (conversion.gives_floats) {
    return for_each_row(block, [&](int64_t offset, const auto& value) LAYERPROF_LAMBDA {
      write_floats(static_cast<float*>(block.output) + offset, block.columns,
                   [&](int64_t at, int64_t) LAYERPROF_LAMBDA { return value(at); });
    });
  }
  auto* const output = static_cast<uint8_t*>(block.output);
  for_each_row(block, [&](int64_t offset, const auto& value) LAYERPROF_LAMBDA {
    fetch(output, offset + block.columns);
    write_bytes(output + offset, block.columns, [&](int64_t at, int64_t) LAYERPROF_LAMBDA {
      return round_to_words(value(at), rounding);
    });
  });
}

void add(const Addition& arguments, const uint8_t* first, const uint8_t* second, uint8_t* output,
         int64_t total) {
  const Addition addition = arguments;
  write_bytes(output, total, [&](int64_t at, int64_t count) LAYERPROF_LAMBDA {
    return add_bytes(load_bytes(first + at, count), load_bytes(second + at, count), addition);
  });
}

// A signed byte is an unsigned one, 128 higher, with its top bit flipped.
HWY_INLINE int32_t flip_of(const Encoding& encoding) { return encoding.traits().shift(); }

// As in ONNX Runtime, a NaN becomes the lowest byte.
void quantise(const Encoding& encoding, const float* input, uint8_t* output, int64_t total) {
  const int32_t flip = flip_of(encoding);
  const int32_t zero = encoding.zero + flip;
  const Rounding rounding{static_cast<float>(-zero), static_cast<float>(255 - zero), zero};
  const float scale = encoding.scale;
  write_bytes(output, total, [&](int64_t at, int64_t count) LAYERPROF_LAMBDA {
    Vector value = count == lanes ? load(input + at) : load_part(input + at, count);
    value = hn::IfThenElse(hn::IsNaN(value), splat(rounding.low), hn::Div(value, splat(scale)));
    return hn::Xor(round_to_words(value, rounding), hn::Set(words, flip));
  });
}

void dequantise(const Encoding& encoding, const uint8_t* input, float* output, int64_t total) {
  const int32_t flip = flip_of(encoding);
  const int32_t zero = encoding.zero + flip;
  const float scale = encoding.scale;
  write_floats(output, total, [&](int64_t at, int64_t count) LAYERPROF_LAMBDA {
    const Words stored =
        count == lanes ? load_as_words(input + at) : load_some_bytes(input + at, count);
    const Words level = hn::Sub(hn::Xor(stored, hn::Set(words, flip)), hn::Set(words, zero));
    return hn::Mul(hn::ConvertTo(tag, level), splat(scale));
  });
}
