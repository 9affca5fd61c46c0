// Rows of floats to integers, and integer sums back to floats.

// The vector at `at`, with zeros from `count` on.
HWY_INLINE Vector load_within(const float* row, int64_t at, int64_t count) {
  if (HWY_LIKELY(at + lanes <= count)) return load(row + at);
  return at < count ? load_part(row + at, count - at) : hn::Zero(tag);
}

HWY_INLINE void store_within(Vector value, float* row, int64_t at, int64_t count) {
  if (HWY_LIKELY(at + lanes <= count)) return store(value, row + at);
  store_part(value, row + at, count - at);
}

// As integers, sizes keep their order, and a NaN is larger than any.
HWY_INLINE Words size_bits(Vector value) { return hn::BitCast(words, hn::Abs(value)); }

template <typename Narrow>
HWY_INLINE void store_narrow(Words values, std::byte* output, int64_t at) {
  const hn::Rebind<Narrow, Tag> narrow;
  hn::StoreU(hn::DemoteTo(narrow, values), narrow, reinterpret_cast<Narrow*>(output) + at);
}

// A block with an infinity or a NaN gets such a scale, so its products show it.
void quantise_blocks(const float* row, int64_t count, int64_t block, int32_t half_range,
                     std::byte* output) {
  for (int64_t first = 0; first < count; first += block, output += block + sizeof(BlockFooter)) {
    Words sizes = hn::Zero(words);
    for (int64_t at = 0; at < block; at += lanes) {
      sizes = hn::Max(sizes, size_bits(load_within(row, first + at, count)));
    }
    const Vector largest = hn::BitCast(tag, hn::MaxOfLanes(words, sizes));
    const Vector factor =
        hn::IfThenElseZero(hn::Gt(largest, splat(1e-36F)), hn::Div(splat(127), largest));
    Words sums = hn::Zero(words);
    for (int64_t at = 0; at < block; at += lanes) {
      const Words values = hn::NearestInt(hn::Mul(load_within(row, first + at, count), factor));
      sums = hn::Add(sums, values);
      store_narrow<int8_t>(values, output, at);
    }
    const float scale = hn::GetLane(largest) * (1.0F / 127);
    const int32_t sum = std::isfinite(scale) ? hn::ReduceSum(words, sums) : 0;
    const BlockFooter footer{scale, -half_range * sum, scale * static_cast<float>(sum)};
    std::memcpy(output + block, &footer, sizeof footer);
  }
}

template <typename Stored>
int32_t quantise_bytes(const float* row, int64_t count, float scale, int32_t zero,
                       std::byte* output) {
  const Vector inverse = splat(std::min(1 / scale, std::numeric_limits<float>::max()));
  const Vector low = splat(static_cast<float>(-zero));
  const Vector high = splat(static_cast<float>(255 - zero));
  Words sums = hn::Zero(words);
  for (int64_t at = 0; at < count; at += lanes) {
    // A product and one correction give the rounded quotient, in a third of a division's time.
    const Vector value = load_within(row, at, count);
    const Vector rough = hn::Mul(value, inverse);
    const Vector level = hn::MulAdd(hn::NegMulAdd(rough, splat(scale), value), inverse, rough);
    const Words values = hn::NearestInt(hn::Min(hn::Max(level, low), high));
    sums = hn::Add(sums, values);
    store_narrow<Stored>(hn::Add(values, hn::Set(words, zero)), output, at);
  }
  return hn::ReduceSum(words, sums);
}

void quantise_shorts(const float* row, int64_t count, float factor, std::byte* output) {
  for (int64_t at = 0; at < count; at += lanes) {
    store_narrow<int16_t>(hn::NearestInt(hn::Mul(load_within(row, at, count), splat(factor))),
                          output, at);
  }
}

void round_to_bfloats(const float* row, int64_t count, std::byte* output) {
  const hn::Rebind<hwy::bfloat16_t, Tag> narrow;
  for (int64_t at = 0; at < count; at += lanes) {
    hn::StoreU(hn::DemoteTo(narrow, load_within(row, at, count)), narrow,
               reinterpret_cast<hwy::bfloat16_t*>(output) + at);
  }
}

RowSize measure_row(const float* row, int64_t count) {
  Words sizes = hn::Zero(words);
  Vector squares = hn::Zero(tag);
  for (int64_t at = 0; at < count; at += lanes) {
    const Vector values = load_within(row, at, count);
    sizes = hn::Max(sizes, size_bits(values));
    squares = hn::Add(squares, hn::Mul(values, values));
  }
  const float largest = hn::GetLane(hn::BitCast(tag, hn::MaxOfLanes(words, sizes)));
  // Outside this range the squares overflow or vanish, so the most that a norm can be is given.
  const bool is_ordinary = largest > 1e-15F && largest < 1e15F;
  return {largest, is_ordinary ? std::sqrt(hn::ReduceSum(tag, squares)) / largest
                               : std::sqrt(static_cast<float>(count))};
}

void find_range(const float* values, int64_t count, std::array<float, 2>& range) {
  Vector lowest = splat(range[0]);
  Vector highest = splat(range[1]);
  for (int64_t at = 0; at < count; at += 2 * lanes) {
    const Vector first = load_within(values, at, count);
    const Vector second = load_within(values, at + lanes, count);
    lowest = hn::Min(hn::Min(first, second), lowest);
    highest = hn::Max(hn::Max(first, second), highest);
  }
  range = {hn::ReduceMin(tag, lowest), hn::ReduceMax(tag, highest)};
}

void correct_sums(const IntegerSums& arguments) {
  const IntegerSums work = arguments;
  for (int64_t column = 0; column < work.sums.columns; column += lanes) {
    const Words terms = hn::Mul(load(work.column_terms + column), hn::Set(words, work.zero));
    const Words zeros = load(work.column_zeros + column);
    const bool has_zeros = !hn::AllTrue(words, hn::Eq(zeros, hn::Zero(words)));
    const auto load_or = [&](const float* row, float usual) HWY_ATTR {
      return row != nullptr ? load_within(row, column, work.sums.columns) : splat(usual);
    };
    const Vector scales = load_or(work.scales, 1);
    const Vector shifts = load_or(work.shifts, 0);
    float* sums = work.sums.data + column;
    for (int64_t row = 0; row < work.sums.rows; ++row, sums += work.sums.row_stride) {
      Words sum = hn::Sub(hn::BitCast(words, load(sums)), terms);
      if (has_zeros) sum = hn::Sub(sum, hn::Mul(zeros, hn::Set(words, work.row_terms[row])));
      store(hn::MulAdd(hn::ConvertTo(tag, sum), scales, shifts), sums);
    }
  }
}

void scale_sums(const ScaledSums& arguments) {
  const ScaledSums work = arguments;
  for (int64_t column = 0; column < work.sums.columns; column += lanes) {
    const Vector scales = load(work.column_scales + column);
    const Vector bias = work.bias != nullptr ? load(work.bias + column) : hn::Zero(tag);
    float* sums = work.sums.data + column;
    for (int64_t row = 0; row < work.sums.rows; ++row, sums += work.sums.row_stride) {
      const Vector sum = hn::ConvertTo(tag, hn::BitCast(words, load(sums)));
      store(hn::MulAdd(hn::Mul(sum, scales), splat(work.row_scales[row]), bias), sums);
    }
  }
}
