// Depthwise convolution: a run of adjacent outputs, one vector of channels at a time.

template <int Outputs>
HWY_INLINE void finish_depthwise(const DepthwiseRun& run, const Vector (&sums)[Outputs],
                                 int64_t channel, const Finish& addressable) {
  if (HWY_LIKELY(channel + lanes <= run.channels)) {
    int64_t offset = channel;
    LAYERPROF_UNROLL
    for (int output = 0; output < Outputs; ++output, offset += run.channels) {
      if (output == run.outputs) break;
      finish_whole(sums[output], run.finish, run.output, offset);
      fetch(run.output, offset + Outputs * run.channels);
    }
    return;
  }
  float spilled[Outputs][lanes];
  LAYERPROF_UNROLL
  for (int output = 0; output < Outputs; ++output) store(sums[output], spilled[output]);
  for (int64_t output = 0; output < run.outputs; ++output) {
    finish_part(spilled[output], addressable, run.output, output * run.channels + channel,
                run.channels - channel);
  }
}

// With the kernel's width and stride known, each input is loaded once for all the windows over it.
// `inside` has a bit for each column under the run that is in the image.
template <int Outputs, int Width, int Stride>
HWY_INLINE void add_kernel_row(const DepthwiseRun& run, int64_t at, uint32_t inside,
                               const float* weights, Vector (&sums)[Outputs]) {
  Vector taps[Width];
  LAYERPROF_UNROLL
  for (int tap = 0; tap < Width; ++tap) taps[tap] = load(weights + tap * lanes);
  LAYERPROF_UNROLL
  for (int column = 0; column < (Outputs - 1) * Stride + Width; ++column, at += run.channels) {
    if (HWY_UNLIKELY((inside >> column & 1) == 0)) continue;
    const Vector value = load(run.image + at);
    LAYERPROF_UNROLL
    for (int output = 0; output < Outputs; ++output) {
      const int tap = column - output * Stride;
      if (tap >= 0 && tap < Width) sums[output] = hn::MulAdd(value, taps[tap], sums[output]);
    }
  }
}

template <int Outputs>
HWY_INLINE void add_any_kernel_row(const DepthwiseRun& run, int64_t at, const float* weights,
                                   Vector (&sums)[Outputs]) {
  const WindowAxis& x = *run.x;
  for (int64_t tap = 0; tap < x.kernel; ++tap) {
    const Vector weight = load(weights + tap * lanes);
    LAYERPROF_UNROLL
    for (int output = 0; output < Outputs; ++output) {
      const int64_t column = output * x.stride + tap * x.dilation;
      if (!x.contains(run.first_column + column)) continue;
      const Vector value = load(run.image + (at + column * run.channels));
      sums[output] = hn::MulAdd(value, weight, sums[output]);
    }
  }
}

// A `Width` of 0 stands for any width, stride and dilation.
template <int Outputs, int Width, int Stride>
void depthwise(const DepthwiseRun& arguments) {
  const DepthwiseRun run = arguments;  // A copy, which the stores cannot alias.
  const int64_t begin = std::clamp<int64_t>(-run.first_column, 0, 31);
  const int64_t end = std::clamp<int64_t>(run.x->input - run.first_column, begin, 31);
  const uint32_t inside = (1U << end) - (1U << begin);
  const int64_t weight_row = (Width != 0 ? Width : run.x->kernel) * lanes;
  const float* channel_weights = run.weights;
  for (int64_t channel = 0; channel < run.channels; channel += lanes) {
    Vector sums[Outputs];
    LAYERPROF_UNROLL
    for (Vector& sum : sums) sum = load(run.finish.bias + channel);
    const float* weights = channel_weights;
    int64_t at = run.origin + channel;
    for (int64_t row = 0; row < run.kernel_rows; ++row, weights += weight_row, at += run.row_step) {
      if constexpr (Width != 0) {
        add_kernel_row<Outputs, Width, Stride>(run, at, inside, weights, sums);
      } else {
        add_any_kernel_row<Outputs>(run, at, weights, sums);
      }
    }
    // The next run's inputs, in the rows that no earlier line has read. In order of their
    // addresses, a share with each vector of channels.
    if constexpr (Width != 0) {
      constexpr int64_t share = Outputs * Stride * lanes;
      const int64_t next =
          run.origin + (Outputs * Stride + Width - 1) * run.channels + channel * Outputs * Stride;
      LAYERPROF_UNROLL
      for (int row = 1; row <= Stride; ++row) {
        LAYERPROF_UNROLL
        for (int64_t ahead = 0; ahead < share; ahead += line_floats) {
          fetch(run.image, next + (run.kernel_rows - row) * run.row_step + ahead);
        }
      }
    }
    finish_depthwise<Outputs>(run, sums, channel, arguments.finish);
    channel_weights += run.weight_stride;
  }
}

template <int Outputs>
Depthwise depthwise_for(const WindowAxis& x) {
  const auto is = [&](int64_t width, int64_t stride) {
    return x.kernel == width && x.stride == stride && x.dilation == 1;
  };
  if (is(3, 1)) return depthwise<Outputs, 3, 1>;
  if (is(3, 2)) return depthwise<Outputs, 3, 2>;
  if (is(5, 1)) return depthwise<Outputs, 5, 1>;
  if (is(5, 2)) return depthwise<Outputs, 5, 2>;
  if (is(7, 1)) return depthwise<Outputs, 7, 1>;
  return depthwise<Outputs, 0, 0>;
}

Depthwise find_depthwise(const WindowAxis& x, int64_t outputs) {
  return outputs == 7 ? depthwise_for<7>(x) : depthwise_for<8>(x);
}
