// The parts of attention and of softmax that are not matrix products.

constexpr float minus_infinity = -std::numeric_limits<float>::infinity();

// What is subtracted from scores. If they are all minus infinity, their weights must come out as 0.
HWY_INLINE Vector shift_for(Vector maximum) {
  return hn::IfThenZeroElse(hn::Eq(maximum, splat(minus_infinity)), maximum);
}

template <int Vectors>
HWY_INLINE void weigh_vectors(const KeyBlock block) {
  Vector maxima[Vectors];
  LAYERPROF_UNROLL
  for (int vector = 0; vector < Vectors; ++vector)
    maxima[vector] = load(block.maxima + vector * lanes);
  for (int64_t key = 0; key < block.keys; ++key) {
    const Words position = hn::Set(words, static_cast<int32_t>(block.first_key + key));
    LAYERPROF_UNROLL
    for (int vector = 0; vector < Vectors; ++vector) {
      float* const scores = block.scores + (key * Vectors + vector) * lanes;
      Vector score = load(scores);
      if (block.starts != nullptr) {
        const auto is_seen = hn::AndNot(hn::Lt(position, load(block.starts + vector * lanes)),
                                        hn::Lt(position, load(block.ends + vector * lanes)));
        score = hn::IfThenElse(hn::RebindMask(tag, is_seen), score, splat(minus_infinity));
        store(score, scores);
      }
      maxima[vector] = hn::Max(score, maxima[vector]);
    }
  }
  Vector sums[Vectors];
  LAYERPROF_UNROLL
  for (int vector = 0; vector < Vectors; ++vector) {
    const int64_t at = vector * lanes;
    const Vector factor =
        softmax_weight(hn::Sub(load(block.maxima + at), shift_for(maxima[vector])));
    store(factor, block.factors + at);
    store(maxima[vector], block.maxima + at);
    maxima[vector] = shift_for(maxima[vector]);
    sums[vector] = hn::Mul(load(block.sums + at), factor);
  }
  for (int64_t key = 0; key < block.keys; ++key) {
    LAYERPROF_UNROLL
    for (int vector = 0; vector < Vectors; ++vector) {
      float* const scores = block.scores + (key * Vectors + vector) * lanes;
      const Vector weight = softmax_weight(hn::Sub(load(scores), maxima[vector]));
      store(weight, scores);
      sums[vector] = hn::Add(sums[vector], weight);
    }
  }
  LAYERPROF_UNROLL
  for (int vector = 0; vector < Vectors; ++vector) store(sums[vector], block.sums + vector * lanes);
}

void weigh_keys(const KeyBlock& block) {
  if (block.width == lanes) return weigh_vectors<1>(block);
  if constexpr (panel_vectors > 2) {
    if (block.width == 3 * lanes) return weigh_vectors<3>(block);
    if (block.width == 4 * lanes) return weigh_vectors<4>(block);
  }
  weigh_vectors<2>(block);
}

// Lane i of the result, when `Count` is all the lanes, is the product of the query and key i. Each
// level of the recursion adds neighbouring lanes, and so halves the lanes that one key takes.
template <int64_t Count>
HWY_INLINE Vector products_of_keys(const float* query, int64_t depth, const float* const* keys) {
  if constexpr (Count == 4) {
    Vector sums[] = {hn::Zero(tag), hn::Zero(tag), hn::Zero(tag), hn::Zero(tag)};
    for (int64_t at = 0; at < depth; at += lanes) {
      const Vector part = load(query + at);
      LAYERPROF_UNROLL
      for (int key = 0; key < 4; ++key)
        sums[key] = hn::MulAdd(part, load(keys[key] + at), sums[key]);
    }
    const Vector low =
        hn::Add(hn::ConcatEven(tag, sums[1], sums[0]), hn::ConcatOdd(tag, sums[1], sums[0]));
    const Vector high =
        hn::Add(hn::ConcatEven(tag, sums[3], sums[2]), hn::ConcatOdd(tag, sums[3], sums[2]));
    return hn::Add(hn::ConcatEven(tag, high, low), hn::ConcatOdd(tag, high, low));
  } else {
    const Vector low = products_of_keys<Count / 2>(query, depth, keys);
    const Vector high = products_of_keys<Count / 2>(query, depth, keys + Count / 2);
    return hn::Add(hn::ConcatEven(tag, high, low), hn::ConcatOdd(tag, high, low));
  }
}

void score_keys(const float* queries, int64_t depth, const float* keys, int64_t key_stride,
                const Block& arguments) {
  const Block scores = arguments;
  for (int64_t first = 0; first < scores.columns; first += lanes) {
    const float* rows[lanes];
    for (int64_t key = 0; key < lanes; ++key) {
      rows[key] = keys + std::min(first + key, scores.columns - 1) * key_stride;
      for (int64_t at = 0; at < depth; at += line_floats) fetch(rows[key], lanes * key_stride + at);
    }
    for (int64_t query = 0; query < scores.rows; ++query) {
      store(products_of_keys<lanes>(queries + query * depth, depth, rows),
            scores.data + query * scores.row_stride + first);
    }
  }
}

// The vector at `at`, with minus infinity from `count` on.
HWY_INLINE Vector load_scores(const float* row, int64_t at, int64_t count) {
  if (HWY_LIKELY(at + lanes <= count)) return load(row + at);
  return hn::LoadNOr(splat(minus_infinity), tag, row + at, count - at);
}

HWY_INLINE Vector row_maximum(const float* row, int64_t count) {
  Vector maximum = splat(minus_infinity);
  for (int64_t at = 0; at < count; at += lanes)
    maximum = hn::Max(load_scores(row, at, count), maximum);
  return hn::MaxOfLanes(tag, maximum);
}

Exponentials exponentiate(const float* input, int64_t count, float* output) {
  const Vector maximum = row_maximum(input, count);
  const Vector shift = shift_for(maximum);
  Vector sum = hn::Zero(tag);
  for (int64_t at = 0; at < count; at += lanes) {
    const Vector weight = softmax_weight(hn::Sub(load_scores(input, at, count), shift));
    store_within(weight, output, at, count);
    sum = hn::Add(sum, weight);
  }
  return {hn::GetLane(maximum), hn::ReduceSum(tag, sum)};
}

// No difference between two scores can make up for this much of a mask.
constexpr float masking_gap = 1e8F;

Unmasked find_unmasked(const float* mask, int64_t count) {
  const Vector threshold = hn::Sub(row_maximum(mask, count), splat(masking_gap));
  int64_t first = count;
  int64_t end = 0;
  int64_t zeros = 0;
  for (int64_t at = 0; at < count; at += lanes) {
    const Vector values = load_scores(mask, at, count);
    const auto counts = hn::AndNot(hn::Lt(values, threshold), hn::FirstN(tag, count - at));
    if (hn::AllFalse(tag, counts)) continue;
    if (first == count) first = at + static_cast<int64_t>(hn::FindKnownFirstTrue(tag, counts));
    end = at + static_cast<int64_t>(hn::FindKnownLastTrue(tag, counts)) + 1;
    zeros +=
        static_cast<int64_t>(hn::CountTrue(tag, hn::And(counts, hn::Eq(values, hn::Zero(tag)))));
  }
  return {static_cast<int32_t>(first), static_cast<int32_t>(end), zeros == end - first};
}
