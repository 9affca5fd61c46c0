// Functions of one float. Each gives what the C library gives for infinities and NaNs.

// The share of a normal distribution above x, for x >= 0, to within 2e-7. It is 2 to the power of a
// polynomial, which was fitted up to 6.
HWY_INLINE Vector normal_tail(Vector x) {
  Vector power = splat(2.50321435e-05F);
  LAYERPROF_UNROLL
  for (const float term : {-0.000699146791F, 0.00785374637F, -0.053070235F, -0.459014115F,
                           -1.15112883F, -0.999999549F}) {
    power = hn::MulAdd(power, x, splat(term));
  }
  return hn::IfThenZeroElse(hn::Gt(x, splat(6)), power_of_two(power));
}

HWY_INLINE Vector gelu(Vector x) {
  const Vector tail = normal_tail(hn::Abs(x));
  return hn::Mul(x, hn::IfThenElse(hn::Lt(x, hn::Zero(tag)), tail, hn::Sub(splat(1), tail)));
}

HWY_INLINE Vector error_function(Vector x) {
  const Vector size = hn::Abs(x);
  const Vector far =
      hn::NegMulAdd(splat(2), normal_tail(hn::Mul(size, splat(1.41421356F))), splat(1));
  // Near 0 that difference would lose its digits, so Taylor's series is used.
  const Vector square = hn::Mul(x, x);
  Vector series = splat(0.00522397763F);
  LAYERPROF_UNROLL
  for (const float term : {-0.0268661706F, 0.112837917F, -0.376126389F, 1.12837917F}) {
    series = hn::MulAdd(series, square, splat(term));
  }
  return hn::IfThenElse(hn::Lt(size, splat(0.4F)), hn::Mul(series, x), hn::CopySign(far, x));
}

// For the rare values that the vector functions do not cover.
HWY_NOINLINE Vector lane_by_lane(float (*function)(float), Vector x) {
  float values[lanes];
  store(x, values);
  for (float& value : values) value = function(value);
  return load(values);
}

HWY_INLINE bool are_within(Vector x, float low, float high) {
  return hn::AllTrue(tag, hn::And(hn::Ge(x, splat(low)), hn::Le(x, splat(high))));
}

HWY_INLINE Vector exponential(Vector x) {
  return are_within(x, -FLT_MAX, 88) ? hn::Exp(tag, x) : lane_by_lane(expf, x);
}

HWY_INLINE Vector logarithm(Vector x) {
  return are_within(x, FLT_MIN, FLT_MAX) ? hn::Log(tag, x) : lane_by_lane(logf, x);
}

// Highway's reduction of the angle is exact only up to about here.
constexpr float largest_angle = 30000;

HWY_INLINE Vector sine(Vector x) {
  return are_within(x, -largest_angle, largest_angle) ? hn::Sin(tag, x) : lane_by_lane(sinf, x);
}

HWY_INLINE Vector cosine(Vector x) {
  return are_within(x, -largest_angle, largest_angle) ? hn::Cos(tag, x) : lane_by_lane(cosf, x);
}

HWY_INLINE Vector softplus(Vector x) {
  const Vector rest = hn::Log1p(tag, hn::Exp(tag, hn::Max(hn::Neg(hn::Abs(x)), splat(-104))));
  return hn::Add(hn::IfThenZeroElse(hn::Lt(x, hn::Zero(tag)), x), rest);
}

HWY_INLINE Vector elu(Vector x, Vector alpha) {
  const Vector below = hn::Expm1(tag, clamp(x, splat(-80), hn::Zero(tag)));
  return hn::IfThenElse(hn::Lt(x, hn::Zero(tag)), hn::Mul(alpha, below), x);
}

HWY_NOINLINE Vector raise(Vector base, Vector exponent) {
  if (hn::AllTrue(tag, hn::Eq(exponent, splat(2)))) return hn::Mul(base, base);
  if (hn::AllTrue(tag, hn::Eq(exponent, splat(3)))) return hn::Mul(hn::Mul(base, base), base);
  float values[lanes];
  float exponents[lanes];
  store(base, values);
  store(exponent, exponents);
  for (int64_t lane = 0; lane < lanes; ++lane) values[lane] = powf(values[lane], exponents[lane]);
  return load(values);
}

HWY_INLINE Vector as_number(hn::Mask<Tag> is_true) { return hn::IfThenElseZero(is_true, splat(1)); }

// `chosen` is the minimum or the maximum, which may have passed over a NaN.
HWY_INLINE Vector keep_nans(Vector chosen, Vector left, Vector right) {
  return hn::IfThenElse(hn::IsEitherNaN(left, right), hn::Add(left, right), chosen);
}
