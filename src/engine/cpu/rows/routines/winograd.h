// The transforms of one-dimensional Winograd. A pair of opposite points shares its even and its odd
// terms. The matrices are constants, so the terms with a factor of 0 are not compiled.

template <int Taps>
bool winograd_input(const SignalTiles& arguments) {
  static constexpr WinogradMatrices matrices(Taps);
  constexpr int planes = Taps + 3;
  const SignalTiles work = arguments;
  const Vector slope = splat(work.leak);
  Vector check = hn::Zero(tag);  // It stays 0 while all is finite.
  for (int64_t tile = 0; tile < work.tiles; ++tile) {
    const float* rows[planes];
    LAYERPROF_UNROLL
    for (int row = 0; row < planes; ++row) {
      const int64_t position = work.first + (tile * winograd_outputs + row) * work.step;
      const bool is_inside = position >= 0 && position < work.length;
      rows[row] = is_inside ? work.signal + position * work.channels : work.zeros;
    }
    for (int64_t at = 0; at < work.channels; at += lanes) {
      Vector inputs[planes];
      LAYERPROF_UNROLL
      for (int row = 0; row < planes; ++row) {
        const Vector value = load_within(rows[row], at, work.channels);
        inputs[row] = hn::IfThenElse(hn::Lt(value, hn::Zero(tag)), hn::Mul(value, slope), value);
      }
      const auto terms = [&](int plane, int first) HWY_ATTR {
        Vector sum =
            hn::Mul(inputs[first], splat(static_cast<float>(matrices.input[plane][first])));
        LAYERPROF_UNROLL
        for (int row = first + 2; row < planes; row += 2) {
          const auto factor = static_cast<float>(matrices.input[plane][row]);
          if (factor != 0) sum = hn::MulAdd(inputs[row], splat(factor), sum);
        }
        return sum;
      };
      float* const output = work.planes + tile * work.channels;
      const auto put = [&](int plane, Vector value) HWY_ATTR {
        store_within(value, output + plane * work.plane_stride, at, work.channels);
      };
      LAYERPROF_UNROLL
      for (int plane = 0; plane < 2 * matrices.pairs; plane += 2) {
        const Vector same = terms(plane, planes % 2);
        const Vector opposite = terms(plane, 1 - planes % 2);
        put(plane, hn::Add(same, opposite));
        put(plane + 1, hn::Sub(same, opposite));
      }
      if (planes % 2 == 0) put(planes - 2, terms(planes - 2, 0));
      const Vector last = terms(planes - 1, 1 - planes % 2);
      put(planes - 1, last);
      // Between them, these two read every row.
      check = hn::Add(check, hn::Mul(hn::Add(last, terms(0, planes % 2)), hn::Zero(tag)));
    }
  }
  return hn::ReduceSum(tag, check) == 0;
}

template <int Taps>
void winograd_output(const ProductTiles& arguments) {
  static constexpr WinogradMatrices matrices(Taps);
  constexpr int planes = Taps + 3;
  const ProductTiles work = arguments;
  for (int64_t tile = 0; tile < work.tiles; ++tile) {
    for (int64_t at = 0; at < work.width; at += lanes) {
      const float* const products = work.planes + tile * work.width + at;
      const Vector bias = work.bias != nullptr ? load(work.bias + at) : hn::Zero(tag);
      Vector outputs[] = {bias, bias, bias, bias};
      if (planes % 2 == 0)
        outputs[0] = hn::Add(bias, load(products + (planes - 2) * work.plane_stride));
      outputs[3] = hn::Add(bias, load(products + (planes - 1) * work.plane_stride));
      LAYERPROF_UNROLL
      for (int plane = 0; plane < 2 * matrices.pairs; plane += 2) {
        const Vector first = load(products + plane * work.plane_stride);
        const Vector second = load(products + (plane + 1) * work.plane_stride);
        const Vector by_parity[] = {hn::Add(first, second), hn::Sub(first, second)};
        LAYERPROF_UNROLL
        for (int row = 0; row < winograd_outputs; ++row) {
          const Vector factor = splat(static_cast<float>(matrices.output[plane][row]));
          outputs[row] = hn::MulAdd(by_parity[row % 2], factor, outputs[row]);
        }
      }
      LAYERPROF_UNROLL
      for (int row = 0; row < winograd_outputs; ++row) {
        store(outputs[row], work.output + (tile * winograd_outputs + row) * work.width + at);
      }
    }
  }
}
