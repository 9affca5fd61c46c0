#include "engine/cpu/rows/prepared_rows.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "engine/window.h"

namespace layerprof::engine::cpu::rows {

PreparedRows::PreparedRows(const MatrixProduct& problem, const Format& format,
                           const cpu::Routines& routines, int64_t most_outputs, Carver& scratch)
    : problem_(problem), format_(format), routines_(routines) {
  const int64_t rows = (most_outputs - 1) * problem.window.stride + problem.window.kernel;
  // The last row is written in whole vectors.
  rows_ = scratch.take<std::byte>(rows * format.row_bytes + cache_line_bytes);
  staging_ = scratch.take<float>(problem.depth);
  scales_ = scratch.take<float>(most_outputs);
  sums_ = scratch.take<int32_t>(rows);
}

void PreparedRows::apply_leak(const float* from, float leak, const Block& to) const {
  const Operand input{from, problem_.depth * problem_.window.dilation};
  if (leak == 1) return routines_.elementwise(Elementwise::Kind::identity, {input}, to);
  routines_.elementwise(Elementwise::Kind::prelu, {input, {&leak, 0, true}}, to);
}

const float* PreparedRows::gather_window(const ConvShape& shape, const float* images,
                                         int64_t pixel) const {
  const int64_t channels = shape.in_channels;
  const int64_t line = pixel / shape.x.output;
  const TapRange rows = taps_inside(shape.y, line % shape.y.output);
  const TapRange columns = taps_inside(shape.x, pixel % shape.x.output);
  if (rows.count * columns.count < shape.taps()) std::ranges::fill(staging_, 0.0F);
  const int64_t run = shape.x.dilation == 1 ? columns.count : 1;
  for (int64_t row = 0; row < rows.count; ++row) {
    const int64_t y =
        line / shape.y.output * shape.y.input + rows.first_position + row * shape.y.dilation;
    for (int64_t column = 0; column < columns.count; column += run) {
      const int64_t x = columns.first_position + column * shape.x.dilation;
      const int64_t tap = (rows.first_tap + row) * shape.x.kernel + columns.first_tap + column;
      std::copy_n(images + (y * shape.x.input + x) * channels, run * channels,
                  &staging_[tap * channels]);
    }
  }
  return staging_.data();
}

const float* PreparedRows::row_of(const Source& source, int64_t index) const {
  if (source.image != nullptr)
    return gather_window(*source.image, source.signal, source.first + index);
  const int64_t position = source.first + index * problem_.window.dilation;
  if (!problem_.window.contains(position)) {
    std::ranges::fill(staging_, 0.0F);
    return staging_.data();
  }
  const float* const row = source.signal + position * problem_.depth;
  if (source.leak == 1) return row;
  apply_leak(row, source.leak, {staging_.data(), 0, 1, problem_.depth});
  return staging_.data();
}

void PreparedRows::prepare_floats(const Source& source) {
  const WindowAxis& window = problem_.window;
  const auto rows_before = [&](int64_t position) {
    return std::min(divide_up(std::max<int64_t>(position - source.first, 0), window.dilation),
                    source.count);
  };
  const int64_t begin = rows_before(0);
  const int64_t end = rows_before(window.input);
  const bool is_padded = begin > 0 || end < source.count || format_.padded_depth > problem_.depth;
  if (is_padded) std::memset(rows_.data(), 0, source.count * format_.row_bytes);
  if (begin == end) return;
  const float* const first =
      source.signal + (source.first + begin * window.dilation) * problem_.depth;
  if (!is_padded && window.dilation == 1 && source.leak == 1) {
    start_ = reinterpret_cast<const std::byte*>(first);
    return;
  }
  Block to{reinterpret_cast<float*>(place_of(begin)), format_.padded_depth, end - begin,
           problem_.depth};
  if (window.dilation == 1 && to.row_stride == to.columns)
    to = {to.data, 0, 1, to.rows * to.columns};
  apply_leak(first, source.leak, to);
}

void PreparedRows::prepare_bytes(const Source& source, const float* range, int64_t outputs) {
  const auto quantise = routines_.rows->quantise_bytes[format_.step_depth == 4 ? 1 : 0];
  for (int64_t index = 0; index < source.count; ++index) {
    sums_[index] = quantise(row_of(source, index), problem_.depth, range[0],
                            static_cast<int32_t>(range[1]), place_of(index));
  }
  for (int64_t output = 0; output < outputs; ++output) {
    const int32_t* const first = &sums_[output * problem_.window.stride];
    sums_[output] = std::accumulate(first, first + problem_.window.kernel, 0);
  }
}

void PreparedRows::prepare_shorts(const Source& source, int64_t outputs) {
  const Routines& loops = *routines_.rows;
  const auto scale_of = [](float factor) { return factor == 0 ? 0 : 1 / factor; };
  if (source.count == outputs && problem_.window.kernel == 1) {
    for (int64_t index = 0; index < outputs; ++index) {
      const float* const row = row_of(source, index);
      const float factor =
          factor_for_shorts(loops.measure_row(row, problem_.depth), problem_.depth);
      loops.quantise_shorts(row, problem_.depth, factor, place_of(index));
      scales_[index] = scale_of(factor);
    }
    return;
  }
  // Windows share their rows, so the whole block has one scale: that of a window of its longest
  // row.
  const float root_of_taps = std::sqrt(static_cast<float>(problem_.window.kernel));
  float factor = 0;
  for (int64_t index = 0; index < source.count && !std::isnan(factor); ++index) {
    RowSize size = loops.measure_row(row_of(source, index), problem_.depth);
    size.norm *= root_of_taps;
    const float own = factor_for_shorts(size, format_.window_depth);
    if (own != 0 && (factor == 0 || !(own >= factor))) factor = own;
  }
  for (int64_t index = 0; index < source.count; ++index) {
    loops.quantise_shorts(row_of(source, index), problem_.depth, factor, place_of(index));
  }
  std::fill_n(scales_.begin(), outputs, scale_of(factor));
}

void PreparedRows::prepare(const Operands& operands, const RowBlock& block) {
  const WindowAxis& window = problem_.window;
  const Source source{
      static_cast<const float*>(operands.input) + block.sequence * window.input * problem_.depth,
      window.start(block.first), (block.count - 1) * window.stride + window.kernel,
      operands.rows.leak, operands.rows.image};
  start_ = rows_.data();
  if (format_.has_float_rows) return prepare_floats(source);
  if (problem_.arithmetic == Arithmetic::u8_s8)
    return prepare_bytes(source, operands.rows.range, block.count);
  if (problem_.arithmetic == Arithmetic::s16) return prepare_shorts(source, block.count);
  for (int64_t index = 0; index < source.count; ++index) {
    const float* const row = row_of(source, index);
    if (problem_.arithmetic == Arithmetic::bf16) {
      routines_.rows->round_to_bfloats(row, problem_.depth, place_of(index));
    } else {
      routines_.rows->quantise_blocks(row, problem_.depth, problem_.block, 1 << (format_.bits - 1),
                                      place_of(index));
    }
  }
}

}  // namespace layerprof::engine::cpu::rows
