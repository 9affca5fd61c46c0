// Powers of two and of e.

// For -126 <= x <= 127, with a relative error of 2e-7. A NaN gives a NaN.
HWY_INLINE Vector power_of_two(Vector x) {
  // Adding 1.5 * 2^23 rounds to an integer and leaves it in the low bits; 127 is the exponent's
  // bias.
  const Vector rounder = splat(12582912.0F + 127);
  const Vector shifted = hn::Add(x, rounder);
  const Vector fraction = hn::Sub(x, hn::Sub(shifted, rounder));
  Vector series = splat(0.00132646956F);
  LAYERPROF_UNROLL
  for (const float term : {0.00967152309F, 0.0555073391F, 0.240222419F, 0.693146977F, 1.0F}) {
    series = hn::MulAdd(series, fraction, splat(term));
  }
  const hn::RebindToUnsigned<Tag> bits;
  return hn::Mul(series, hn::BitCast(tag, hn::ShiftLeft<23>(hn::BitCast(bits, shifted))));
}

// e^x for x <= 0, as a softmax needs it. Tiny results become exactly 0, so that masked keys add
// nothing, and no product with one is a denormal number.
HWY_INLINE Vector softmax_weight(Vector x) {
  return hn::IfThenZeroElse(hn::Lt(x, splat(-60)), power_of_two(hn::Mul(x, splat(1.44269504F))));
}
