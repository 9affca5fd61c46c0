#include "engine/cpu/loops.h"

#include <algorithm>
#include <cstring>

#include "engine/window.h"

namespace layerprof::engine::cpu {
namespace {

// A block of a few operands stays in the first-level cache.
constexpr int64_t block_elements = 2048;
// Less than this is not worth waking another thread for.
constexpr int64_t item_elements = 16384;

// Calls `work(unit)` for each of `units`, which touch about `unit_elements` each.
template <typename Work>
void for_each_unit(const Threads& threads, int64_t units, int64_t unit_elements, const Work& work) {
  const int64_t batch = divide_up(item_elements, std::max<int64_t>(unit_elements, 1));
  threads.for_each(divide_up(units, batch), [&](int64_t item) {
    for (int64_t unit = item * batch; unit < std::min(units, (item + 1) * batch); ++unit)
      work(unit);
  });
}

void copy_elements(const float* from, const LoopNest::Axis& along, const Block& to,
                   int64_t from_row_stride) {
  const int64_t to_stride = along.strides[0];
  const int64_t from_stride = along.strides[1];
  for (int64_t row = 0; row < to.rows; ++row) {
    const float* source = from + row * from_row_stride;
    float* target = to.data + row * to.row_stride;
    for (int64_t column = 0; column < to.columns; ++column) {
      target[column * to_stride] = source[column * from_stride];
    }
  }
}

// What an average divides by, along one axis.
int64_t counted_taps(const Pool& pool, const WindowAxis& axis, int64_t output, int64_t inside) {
  if (pool.kind != Pool::Kind::average_with_padding) return inside;
  const int64_t room = axis.input + axis.pad_after - axis.start(output);
  return room >= axis.span() ? axis.kernel : divide_up(room, axis.dilation);
}

}  // namespace

LoopNest::LoopNest(std::span<const View> views) {
  AxisOrder order = row_major(views[0].shape.size());
  std::ranges::stable_sort(order, std::greater<>(),
                           [&](int64_t axis) { return views[0].strides[axis]; });
  for (const int64_t index : order) {
    Axis axis{views[0].shape[index]};
    if (axis.size == 1) continue;
    bool continues = !axes.empty();
    for (size_t view = 0; view < views.size(); ++view) {
      axis.strides[view] = views[view].strides[index];
      continues = continues && axes.back().strides[view] == axis.strides[view] * axis.size;
    }
    if (continues) {
      axes.back() = {axes.back().size * axis.size, axis.strides};
    } else {
      axes.push_back(axis);
    }
  }
  while (axes.size() < 2) axes.insert(axes.begin(), Axis());
}

template <typename Work>
void LoopNest::for_each_block(const Threads& threads, int64_t most_columns,
                              const Work& work) const {
  int64_t outer = 1;
  for (size_t axis = 0; axis + 2 < axes.size(); ++axis) outer *= axes[axis].size;
  if (outer == 0 || rows().size == 0 || columns().size == 0) return;
  const int64_t width = std::min(columns().size, most_columns);
  const int64_t height = std::min(rows().size, divide_up(block_elements, width));
  const int64_t across = divide_up(columns().size, width);
  const int64_t down = divide_up(rows().size, height);
  for_each_unit(threads, outer * down * across, width * height, [&](int64_t block) {
    PerView offsets{};
    const auto move = [&](const Axis& axis, int64_t index) {
      for (size_t view = 0; view < most_views; ++view) offsets[view] += index * axis.strides[view];
    };
    const int64_t column = block % across * width;
    const int64_t row = block / across % down * height;
    move(columns(), column);
    move(rows(), row);
    block /= across * down;
    for (size_t axis = axes.size() - 2; axis-- > 0; block /= axes[axis].size) {
      move(axes[axis], block % axes[axis].size);
    }
    work(offsets, std::min(height, rows().size - row), std::min(width, columns().size - column));
  });
}

StridedCopy::StridedCopy(const View& from, const View& to) : nest_(std::array{to, from}) {
  std::vector<LoopNest::Axis>& axes = nest_.axes;
  const auto make_rows = [&](auto axis) { std::rotate(axis, axis + 1, axes.end() - 1); };
  constexpr int64_t shortest_run = 4;
  if (axes.back().strides[0] == 1 && axes.back().size >= shortest_run) {
    if (axes.back().strides[1] == 1) {
      method_ = Method::rows;
      return;
    }
    const auto adjacent = std::ranges::find_if(axes, [&](const LoopNest::Axis& axis) {
      return axis.strides[1] == 1 && axis.size >= shortest_run;
    });
    if (adjacent != axes.end()) {
      method_ = Method::transpose;
      make_rows(adjacent);
      return;
    }
  }
  // Element by element, the inner loop should be a long one.
  constexpr int64_t long_run = 16;
  for (auto axis = axes.end(); axis-- != axes.begin();) {
    if (axis->size < long_run) continue;
    std::rotate(axis, axis + 1, axes.end());
    break;
  }
}

void StridedCopy::run(const Routines& routines, const float* from, float* to,
                      const Threads& threads) const {
  const int64_t most_columns = method_ == Method::rows        ? block_elements
                               : method_ == Method::transpose ? 64
                                                              : 512;
  nest_.for_each_block(
      threads, most_columns, [&](const LoopNest::PerView& offsets, int64_t rows, int64_t columns) {
        const float* const source = from + offsets[1];
        const Block target{to + offsets[0], nest_.rows().strides[0], rows, columns};
        if (method_ == Method::transpose) {
          routines.transpose(source, nest_.columns().strides[1], target);
        } else if (method_ == Method::elements) {
          copy_elements(source, nest_.columns(), target, nest_.rows().strides[1]);
        } else {
          for (int64_t row = 0; row < rows; ++row) {
            std::memcpy(target.data + row * target.row_stride,
                        source + row * nest_.rows().strides[1], columns * sizeof(float));
          }
        }
      });
}

void run_elementwise(const Routines& routines, const Step& step, const LoopNest& nest,
                     const std::array<const float*, 3>& inputs, float* output,
                     const Threads& threads) {
  const Elementwise::Kind kind = std::get<Elementwise>(step.work).kind;
  nest.for_each_block(
      threads, block_elements,
      [&](const LoopNest::PerView& offsets, int64_t rows, int64_t columns) {
        std::array<Operand, 3> operands;
        for (size_t index = 0; index < step.inputs.size(); ++index) {
          operands[index] = {inputs[index] + offsets[index + 1], nest.rows().strides[index + 1],
                             nest.columns().strides[index + 1] == 0};
        }
        const Block block{output + offsets[0], nest.rows().strides[0], rows, columns};
        if (kind == Elementwise::Kind::identity) {
          return routines.activate(step.activation, 0, operands[0], block);
        }
        routines.elementwise(kind, operands, block);
        if (step.activation.kind != Activation::Kind::none) {
          routines.activate(step.activation, 0, {block.data, block.row_stride}, block);
        }
      });
}

void run_pool(const Routines& routines, const Step& step, const float* input, float* output,
              const Threads& threads) {
  const Pool& pool = std::get<Pool>(step.work);
  const WindowAxis& y = pool.y;
  const WindowAxis& x = pool.x;
  const int64_t channels = step.output.shape[1];
  const int64_t lines = step.output.shape[0] * y.output;
  // A global pool has too few lines to share out, so its channels are.
  const int64_t width = lines < threads.count
                            ? round_up(divide_up(channels, threads.count), 4 * routines.lanes)
                            : channels;
  const int64_t parts = divide_up(channels, width);
  const auto routine = pool.kind == Pool::Kind::max ? routines.max_pool : routines.sum_pool;
  for_each_unit(threads, lines * parts, x.output * width * y.kernel * x.kernel, [&](int64_t unit) {
    const int64_t line = unit / parts;
    const int64_t channel = unit % parts * width;
    const TapRange rows = taps_inside(y, line % y.output);
    const int64_t row_taps = counted_taps(pool, y, line % y.output, rows.count);
    const float* const top =
        input + (line / y.output * y.input + rows.first_position) * x.input * channels + channel;
    for (int64_t column = 0; column < x.output; ++column) {
      const TapRange columns = taps_inside(x, column);
      const int64_t taps = row_taps * counted_taps(pool, x, column, columns.count);
      routine({.input = top + columns.first_position * channels,
               .rows = rows.count,
               .row_step = y.dilation * x.input * channels,
               .columns = columns.count,
               .column_step = x.dilation * channels,
               .channels = std::min(width, channels - channel),
               .scale = 1 / static_cast<float>(std::max<int64_t>(taps, 1)),
               .output = output + (line * x.output + column) * channels + channel});
    }
  });
}

void run_resample(const Routines& routines, const Step& step, const float* input, float* output,
                  const Threads& threads) {
  const Resample& resample = std::get<Resample>(step.work);
  const Shape& from = step.inputs[0].shape;
  const int64_t channels = from[1];
  const int64_t height = std::ssize(resample.rows);
  const int64_t line_elements = std::ssize(resample.columns) * channels;
  for_each_unit(threads, from[0] * height, line_elements, [&](int64_t line) {
    const Resample::Tap& row = resample.rows[line % height];
    const float* const image = input + line / height * from[2] * from[3] * channels;
    routines.blend_line({.upper = image + row.first * from[3] * channels,
                         .lower = image + row.second * from[3] * channels,
                         .lower_weight = row.second_weight,
                         .columns = resample.columns,
                         .channels = channels,
                         .output = output + line * line_elements});
  });
}

}  // namespace layerprof::engine::cpu
