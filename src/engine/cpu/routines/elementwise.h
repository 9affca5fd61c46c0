// Arithmetic on blocks of elements, activations, and transposition. None reads past its input.

template <int Inputs, typename Function>
HWY_INLINE void map_block(const std::array<Operand, 3> operands, const Block output,
                          const Function function) {
  for (int64_t row = 0; row < output.rows; ++row) {
    const float* inputs[Inputs];
    LAYERPROF_UNROLL
    for (int index = 0; index < Inputs; ++index) {
      inputs[index] = operands[index].data + row * operands[index].row_stride;
    }
    float* const results = output.data + row * output.row_stride;
    Vector values[Inputs];
    int64_t column = 0;
    for (; column + lanes <= output.columns; column += lanes) {
      LAYERPROF_UNROLL
      for (int index = 0; index < Inputs; ++index) {
        values[index] =
            operands[index].repeats ? splat(*inputs[index]) : load(inputs[index] + column);
      }
      store(function(values), results + column);
    }
    const int64_t rest = output.columns - column;
    if (rest == 0) continue;
    LAYERPROF_UNROLL
    for (int index = 0; index < Inputs; ++index) {
      values[index] =
          operands[index].repeats ? splat(*inputs[index]) : load_part(inputs[index] + column, rest);
    }
    store_part(function(values), results + column, rest);
  }
}

template <typename Function>
HWY_INLINE void map_values(const Operand& input, const Block& output, const Function function) {
  map_block<1>({input}, output, [=](const Vector* in) HWY_ATTR { return function(in[0]); });
}

HWY_INLINE Vector leak(Vector value, Vector slope) {
  return hn::IfThenElse(hn::Lt(value, hn::Zero(tag)), hn::Mul(value, slope), value);
}

// 1 / (1 + e^-x), where e^-x = 2^n e^r with |r| <= ln(2) / 2, and e^r is its Taylor series to the
// sixth power. Highway's Exp also covers overflow and denormals, at twice the cost; beyond ±80 the
// sigmoid is 0 or 1 to well within rounding.
HWY_INLINE Vector sigmoid(Vector x) {
  const Vector power = clamp(hn::Neg(x), splat(-80), splat(80));
  // Adding 1.5 * 2^23 rounds to an integer and leaves it in the low bits; 127 is the exponent's
  // bias.
  const Vector rounder = splat(12582912.0F + 127);
  const Vector shifted = hn::MulAdd(power, splat(1.44269504F), rounder);
  const Vector r = hn::NegMulAdd(hn::Sub(shifted, rounder), splat(0.693147181F), power);
  Vector series = splat(1.0F / 720);
  LAYERPROF_UNROLL
  for (const float term : {1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F}) {
    series = hn::MulAdd(series, r, splat(term));
  }
  const hn::RebindToUnsigned<Tag> bits;
  const Vector scale = hn::BitCast(tag, hn::ShiftLeft<23>(hn::BitCast(bits, shifted)));
  return hn::Div(splat(1), hn::MulAdd(series, scale, splat(1)));
}

void elementwise(Elementwise::Kind kind, const std::array<Operand, 3>& operands,
                 const Block& output) {
  using Kind = Elementwise::Kind;
  using In = const Vector*;
  switch (kind) {
    case Kind::identity:
      return map_block<1>(operands, output, [](In in) HWY_ATTR { return in[0]; });
    case Kind::add:
      return map_block<2>(operands, output, [](In in) HWY_ATTR { return hn::Add(in[0], in[1]); });
    case Kind::subtract:
      return map_block<2>(operands, output, [](In in) HWY_ATTR { return hn::Sub(in[0], in[1]); });
    case Kind::multiply:
      return map_block<2>(operands, output, [](In in) HWY_ATTR { return hn::Mul(in[0], in[1]); });
    case Kind::divide:
      return map_block<2>(operands, output, [](In in) HWY_ATTR { return hn::Div(in[0], in[1]); });
    case Kind::prelu:
      return map_block<2>(operands, output, [](In in) HWY_ATTR { return leak(in[0], in[1]); });
    case Kind::multiply_add:
      return map_block<3>(operands, output,
                          [](In in) HWY_ATTR { return hn::MulAdd(in[0], in[1], in[2]); });
    case Kind::power:
      return map_block<2>(operands, output, [](In in) HWY_ATTR { return raise(in[0], in[1]); });
    case Kind::minimum:
      return map_block<2>(operands, output, [](In in) HWY_ATTR {
        return keep_nans(hn::Min(in[0], in[1]), in[0], in[1]);
      });
    case Kind::maximum:
      return map_block<2>(operands, output, [](In in) HWY_ATTR {
        return keep_nans(hn::Max(in[0], in[1]), in[0], in[1]);
      });
    case Kind::equal:
      return map_block<2>(operands, output,
                          [](In in) HWY_ATTR { return as_number(hn::Eq(in[0], in[1])); });
    case Kind::less:
      return map_block<2>(operands, output,
                          [](In in) HWY_ATTR { return as_number(hn::Lt(in[0], in[1])); });
    case Kind::less_or_equal:
      return map_block<2>(operands, output,
                          [](In in) HWY_ATTR { return as_number(hn::Le(in[0], in[1])); });
    case Kind::select:
      return map_block<3>(operands, output, [](In in) HWY_ATTR {
        return hn::IfThenElse(hn::Eq(in[0], hn::Zero(tag)), in[2], in[1]);
      });
  }
}

void activate(const Activation& activation, int64_t first_channel, const Operand& input,
              const Block& output) {
  using Kind = Activation::Kind;
  using In = const Vector*;
  const float alpha = activation.alpha;
  const float beta = activation.beta;
  const auto gate = [=](In in) HWY_ATTR {
    return clamp(hn::MulAdd(in[0], splat(alpha), splat(beta)), splat(0), splat(1));
  };
  switch (activation.kind) {
    case Kind::none:
      return elementwise(Elementwise::Kind::identity, {input}, output);
    case Kind::clamp:
      return map_block<1>({input}, output,
                          [=](In in) HWY_ATTR { return clamp(in[0], splat(alpha), splat(beta)); });
    case Kind::leaky:
      return elementwise(Elementwise::Kind::prelu, {input, {&alpha, 0, true}}, output);
    case Kind::leaky_slopes:
      return elementwise(Elementwise::Kind::prelu,
                         {input, {activation.slopes.data() + first_channel}}, output);
    case Kind::sigmoid:
      return map_block<1>({input}, output, [](In in) HWY_ATTR { return sigmoid(in[0]); });
    case Kind::silu:
      return map_block<1>({input}, output,
                          [](In in) HWY_ATTR { return hn::Mul(in[0], sigmoid(in[0])); });
    case Kind::hard_sigmoid:
      return map_block<1>({input}, output, gate);
    case Kind::hard_swish:
      return map_block<1>({input}, output,
                          [=](In in) HWY_ATTR { return hn::Mul(in[0], gate(in)); });
    case Kind::tanh:
      return map_block<1>({input}, output, [](In in) HWY_ATTR { return hn::Tanh(tag, in[0]); });
    case Kind::gelu:
      return map_values(input, output, [](Vector x) HWY_ATTR { return gelu(x); });
    case Kind::gelu_tanh:
      return map_values(input, output, [](Vector x) HWY_ATTR {
        return hn::Mul(x, sigmoid(hn::Mul(x, hn::MulAdd(hn::Mul(x, x), splat(0.0713548163F),
                                                        splat(1.59576912F)))));
      });
    case Kind::quick_gelu:
      return map_values(input, output, [=](Vector x) HWY_ATTR {
        return hn::Mul(x, sigmoid(hn::Mul(x, splat(alpha))));
      });
    case Kind::elu:
      return map_values(input, output, [=](Vector x) HWY_ATTR { return elu(x, splat(alpha)); });
    case Kind::softplus:
      return map_values(input, output, [](Vector x) HWY_ATTR { return softplus(x); });
    case Kind::erf:
      return map_values(input, output, [](Vector x) HWY_ATTR { return error_function(x); });
    case Kind::exp:
      return map_values(input, output, [](Vector x) HWY_ATTR { return exponential(x); });
    case Kind::log:
      return map_values(input, output, [](Vector x) HWY_ATTR { return logarithm(x); });
    case Kind::sin:
      return map_values(input, output, [](Vector x) HWY_ATTR { return sine(x); });
    case Kind::cos:
      return map_values(input, output, [](Vector x) HWY_ATTR { return cosine(x); });
    case Kind::square:
      return map_values(input, output, [](Vector x) HWY_ATTR { return hn::Mul(x, x); });
    case Kind::square_root:
      return map_values(input, output, [](Vector x) HWY_ATTR { return hn::Sqrt(x); });
    case Kind::reciprocal:
      return map_values(input, output, [](Vector x) HWY_ATTR { return hn::Div(splat(1), x); });
    case Kind::negate:
      return map_values(input, output, [](Vector x) HWY_ATTR { return hn::Neg(x); });
    case Kind::absolute:
      return map_values(input, output, [](Vector x) HWY_ATTR { return hn::Abs(x); });
    case Kind::floor:
      return map_values(input, output, [](Vector x) HWY_ATTR { return hn::Floor(x); });
    case Kind::ceil:
      return map_values(input, output, [](Vector x) HWY_ATTR { return hn::Ceil(x); });
    case Kind::round:
      return map_values(input, output, [](Vector x) HWY_ATTR { return hn::Round(x); });
    case Kind::is_nan:
      return map_values(input, output, [](Vector x) HWY_ATTR { return as_number(hn::IsNaN(x)); });
    case Kind::is_zero:
      return map_values(input, output,
                        [](Vector x) HWY_ATTR { return as_number(hn::Eq(x, hn::Zero(tag))); });
    case Kind::is_not_zero:
      return map_values(input, output, [](Vector x) HWY_ATTR {
        return as_number(hn::Not(hn::Eq(x, hn::Zero(tag))));
      });
  }
}

void weighted_sum(std::span<const float* const> inputs, const float* weights, float* output,
                  int64_t count) {
  int64_t at = 0;
  for (; at + lanes <= count; at += lanes) {
    Vector sum = hn::Mul(splat(weights[0]), load(inputs[0] + at));
    for (size_t index = 1; index < inputs.size(); ++index) {
      sum = hn::MulAdd(splat(weights[index]), load(inputs[index] + at), sum);
    }
    store(sum, output + at);
  }
  for (; at < count; ++at) {
    float sum = weights[0] * inputs[0][at];
    for (size_t index = 1; index < inputs.size(); ++index)
      sum += weights[index] * inputs[index][at];
    output[at] = sum;
  }
}

HWY_INLINE void transpose_4x4(const float* input, int64_t input_stride, float* output,
                              int64_t output_stride) {
  const hn::Full128<float> four;
  const auto row0 = hn::LoadU(four, input);
  const auto row1 = hn::LoadU(four, input + input_stride);
  const auto row2 = hn::LoadU(four, input + 2 * input_stride);
  const auto row3 = hn::LoadU(four, input + 3 * input_stride);
  const auto low02 = hn::InterleaveLower(four, row0, row2);
  const auto low13 = hn::InterleaveLower(four, row1, row3);
  const auto high02 = hn::InterleaveUpper(four, row0, row2);
  const auto high13 = hn::InterleaveUpper(four, row1, row3);
  hn::StoreU(hn::InterleaveLower(four, low02, low13), four, output);
  hn::StoreU(hn::InterleaveUpper(four, low02, low13), four, output + output_stride);
  hn::StoreU(hn::InterleaveLower(four, high02, high13), four, output + 2 * output_stride);
  hn::StoreU(hn::InterleaveUpper(four, high02, high13), four, output + 3 * output_stride);
}

// output[row][column] = input[column][row]
void transpose(const float* input, int64_t input_stride, const Block& arguments) {
  const Block output = arguments;
  if (output.rows < 4 || output.columns < 4) {
    for (int64_t column = 0; column < output.columns; ++column) {
      for (int64_t row = 0; row < output.rows; ++row) {
        output.data[row * output.row_stride + column] = input[column * input_stride + row];
      }
    }
    return;
  }
  // Strips are a cache line wide. At the far edges, squares overlap their neighbours.
  constexpr int64_t strip = 16;
  for (int64_t first = 0; first < output.columns; first += strip) {
    const int64_t end = std::min(first + strip, output.columns);
    for (int64_t next_row = 0; next_row < output.rows; next_row += 4) {
      const int64_t row = std::min(next_row, output.rows - 4);
      for (int64_t next_column = first; next_column < end; next_column += 4) {
        const int64_t column = std::min(next_column, output.columns - 4);
        transpose_4x4(input + column * input_stride + row, input_stride,
                      output.data + row * output.row_stride + column, output.row_stride);
      }
    }
  }
}
