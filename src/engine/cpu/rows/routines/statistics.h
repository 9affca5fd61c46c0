// Means and variances. Each is taken in two passes, which loses no digits to a large mean.

// Adds up `term(values)` over a row. The lanes past its end hold `neutral`.
template <typename Term>
HWY_INLINE float sum_row(const float* row, int64_t count, Vector neutral, const Term& term) {
  Vector even = hn::Zero(tag);
  Vector odd = hn::Zero(tag);
  int64_t at = 0;
  for (; at + 2 * lanes <= count; at += 2 * lanes) {
    even = hn::Add(even, term(load(row + at)));
    odd = hn::Add(odd, term(load(row + at + lanes)));
  }
  for (; at < count; at += lanes) {
    even = hn::Add(even, term(hn::LoadNOr(neutral, tag, row + at, count - at)));
  }
  return hn::ReduceSum(tag, hn::Add(even, odd));
}

void normalise(const Normalise& work, const float* input, const float* scales, const float* shifts,
               float* output) {
  const int64_t count = work.count;
  const auto divisor = static_cast<float>(count);
  Vector mean = hn::Zero(tag);
  if (work.subtracts_mean) {
    mean = splat(sum_row(input, count, mean, [](Vector x) HWY_ATTR { return x; }) / divisor);
  }
  const float squares = sum_row(input, count, mean, [=](Vector x) HWY_ATTR {
    return hn::Mul(hn::Sub(x, mean), hn::Sub(x, mean));
  });
  const Vector factor = splat(1 / std::sqrt(squares / divisor + work.epsilon));
  for (int64_t at = 0; at < count; at += lanes) {
    Vector value = hn::Mul(hn::Sub(load_within(input, at, count), mean), factor);
    if (scales != nullptr) value = hn::Mul(value, load_within(scales, at, count));
    if (shifts != nullptr) value = hn::Add(value, load_within(shifts, at, count));
    store_within(value, output, at, count);
  }
}

void column_moments(const float* input, int64_t rows, int64_t columns, float* means,
                    float* squares) {
  for (int64_t at = 0; at < columns; at += lanes) {
    Vector sum = hn::Zero(tag);
    for (int64_t row = 0; row < rows; ++row) {
      sum = hn::Add(sum, load_within(input + row * columns, at, columns));
    }
    const Vector mean = hn::Div(sum, splat(static_cast<float>(rows)));
    sum = hn::Zero(tag);
    for (int64_t row = 0; row < rows; ++row) {
      const Vector distance = hn::Sub(load_within(input + row * columns, at, columns), mean);
      sum = hn::Add(sum, hn::Mul(distance, distance));
    }
    store_within(mean, means, at, columns);
    store_within(sum, squares, at, columns);
  }
}
