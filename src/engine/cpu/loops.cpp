#include "engine/cpu/loops.h"

#include <algorithm>
#include <cstring>

#include "engine/cpu/int8/requantisation.h"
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

template <typename Element>
void copy_elements(const Element* from, Element* to, const LoopNest& nest, int64_t rows,
                   int64_t columns) {
  const int64_t to_stride = nest.columns().strides[0];
  const int64_t from_stride = nest.columns().strides[1];
  for (int64_t row = 0; row < rows; ++row) {
    const Element* const source = from + row * nest.rows().strides[1];
    Element* const target = to + row * nest.rows().strides[0];
    if (to_stride == 1 && from_stride == 1) {
      std::memcpy(target, source, columns * sizeof(Element));
      continue;
    }
    for (int64_t column = 0; column < columns; ++column) {
      target[column * to_stride] = source[column * from_stride];
    }
  }
}

void compute_block(const Routines& routines, const Step& step,
                   const std::array<Operand, 3>& operands, const Block& block) {
  compute_operation(routines, std::get<Elementwise>(step.work).kind, step.activation, operands,
                    block);
}

// Whether it adds two whole tensors of bytes to a third, for which there is a routine.
bool adds_bytes(const Step& step, const LoopNest& nest) {
  const auto is_bytes = [](const View& view) { return view.encoding.is_held_bytes(); };
  return std::get<Elementwise>(step.work).kind == Elementwise::Kind::add && is_bytes(step.output) &&
         std::ranges::all_of(step.inputs, is_bytes) && nest.columns().strides[1] == 1 &&
         nest.columns().strides[2] == 1 &&
         (step.activation.kind == Activation::Kind::none ||
          step.activation.kind == Activation::Kind::clamp);
}

// A block of bytes as floats in `room`. Rows that repeat are converted once.
Operand dequantised(const Routines& routines, const Encoding& encoding, const uint8_t* bytes,
                    const Operand& layout, const Block& room) {
  const int64_t rows = layout.row_stride != 0 ? room.rows : 1;
  const int64_t columns = layout.repeats ? 1 : room.columns;
  if (layout.row_stride == columns) {
    routines.int8->dequantise(encoding, bytes, room.data, rows * columns);
  } else {
    for (int64_t row = 0; row < rows; ++row) {
      routines.int8->dequantise(encoding, bytes + row * layout.row_stride,
                                room.data + row * columns, columns);
    }
  }
  return {room.data, layout.row_stride != 0 ? columns : 0, layout.repeats};
}

// What an average divides by, along one axis.
int64_t counted_taps(const Pool& pool, const WindowAxis& axis, int64_t output, int64_t inside) {
  if (pool.kind != Pool::Kind::average_with_padding) return inside;
  const int64_t room = axis.input + axis.pad_after - axis.start(output);
  return room >= axis.span() ? axis.kernel : divide_up(room, axis.dilation);
}

// Calls `reduce(window, taps)` for each window, with the number that its average divides by.
template <typename Element, typename Reduce>
void for_each_window(const Routines& routines, const Step& step, const void* input, void* output,
                     const Threads& threads, const Reduce& reduce) {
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
  for_each_unit(threads, lines * parts, x.output * width * y.kernel * x.kernel, [&](int64_t unit) {
    const int64_t line = unit / parts;
    const int64_t channel = unit % parts * width;
    const TapRange rows = taps_inside(y, line % y.output);
    const int64_t row_taps = counted_taps(pool, y, line % y.output, rows.count);
    const Element* const top =
        static_cast<const Element*>(input) +
        (line / y.output * y.input + rows.first_position) * x.input * channels + channel;
    Element* const results = static_cast<Element*>(output) + line * x.output * channels + channel;
    for (int64_t column = 0; column < x.output; ++column) {
      const TapRange columns = taps_inside(x, column);
      const int64_t taps = row_taps * counted_taps(pool, x, column, columns.count);
      reduce({.input = top + columns.first_position * channels,
              .rows = rows.count,
              .row_step = y.dilation * x.input * channels,
              .columns = columns.count,
              .column_step = x.dilation * channels,
              .channels = std::min(width, channels - channel),
              .output = results + column * channels},
             static_cast<float>(std::max<int64_t>(taps, 1)));
    }
  });
}

std::vector<View> views_of(const Step& step) {
  std::vector<View> views = {step.output};
  views.insert(views.end(), step.inputs.begin(), step.inputs.end());
  return views;
}

}  // namespace

LoopNest::LoopNest(std::span<const View> views) : axes(merged_axes(views)) {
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

StridedCopy::StridedCopy(const View& from, const View& to)
    : nest_(std::array{to, from}), copies_bytes_(to.encoding.is_quantised()) {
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

void StridedCopy::run(const Routines& routines, const void* from, void* to,
                      const Threads& threads) const {
  const int64_t most_columns = method_ == Method::rows        ? block_elements
                               : method_ == Method::transpose ? 64
                                                              : 512;
  nest_.for_each_block(
      threads, most_columns, [&](const LoopNest::PerView& offsets, int64_t rows, int64_t columns) {
        if (copies_bytes_) {
          return copy_elements(static_cast<const uint8_t*>(from) + offsets[1],
                               static_cast<uint8_t*>(to) + offsets[0], nest_, rows, columns);
        }
        const float* const source = static_cast<const float*>(from) + offsets[1];
        float* const target = static_cast<float*>(to) + offsets[0];
        if (method_ != Method::transpose)
          return copy_elements(source, target, nest_, rows, columns);
        routines.transpose(source, nest_.columns().strides[1],
                           {target, nest_.rows().strides[0], rows, columns});
      });
}

ElementwiseLoop::ElementwiseLoop(const Step& step) : step_(step), nest_(views_of(step)) {
  if (adds_bytes(step, nest_)) {
    addition_ = int8::addition_of(step.inputs[0].encoding, step.inputs[1].encoding,
                                  step.output.encoding, step.activation);
  }
}

void ElementwiseLoop::run(const Routines& routines, const Inputs& inputs, void* output,
                          const Threads& threads) const {
  nest_.for_each_block(threads, block_elements,
                       [&](const LoopNest::PerView& offsets, int64_t rows, int64_t columns) {
                         const auto block = addition_ ? &ElementwiseLoop::add_bytes
                                                      : &ElementwiseLoop::compute_in_floats;
                         (this->*block)(routines, inputs, output, {offsets, rows, columns});
                       });
}

void ElementwiseLoop::add_bytes(const Routines& routines, const Inputs& inputs, void* output,
                                const Place& place) const {
  for (int64_t row = 0; row < place.rows; ++row) {
    const auto at = [&](size_t view) {
      return place.offsets[view] + row * nest_.rows().strides[view];
    };
    routines.int8->add(*addition_, static_cast<const uint8_t*>(inputs[0]) + at(1),
                       static_cast<const uint8_t*>(inputs[1]) + at(2),
                       static_cast<uint8_t*>(output) + at(0), place.columns);
  }
}

// Bytes are floats only while their block is in the first-level cache.
void ElementwiseLoop::compute_in_floats(const Routines& routines, const Inputs& inputs,
                                        void* output, const Place& place) const {
  alignas(cache_line_bytes) float room[4][2 * block_elements];
  const auto room_for = [&](size_t view) {
    return Block{room[view], place.columns, place.rows, place.columns};
  };
  std::array<Operand, 3> operands;
  for (size_t index = 0; index < step_.inputs.size(); ++index) {
    const size_t view = index + 1;
    Operand& operand = operands[index];
    operand = {nullptr, nest_.rows().strides[view], nest_.columns().strides[view] == 0};
    if (const Encoding& encoding = step_.inputs[index].encoding; encoding.is_quantised()) {
      operand = dequantised(routines, encoding,
                            static_cast<const uint8_t*>(inputs[index]) + place.offsets[view],
                            operand, room_for(view));
    } else {
      operand.data = static_cast<const float*>(inputs[index]) + place.offsets[view];
    }
  }
  if (!step_.output.encoding.is_quantised()) {
    return compute_block(routines, step_, operands,
                         {static_cast<float*>(output) + place.offsets[0], nest_.rows().strides[0],
                          place.rows, place.columns});
  }
  // The output is dense, and a block has several rows only if they are whole.
  compute_block(routines, step_, operands, room_for(0));
  routines.int8->quantise(step_.output.encoding, room[0],
                          static_cast<uint8_t*>(output) + place.offsets[0],
                          place.rows * place.columns);
}

ChainLoop::ChainLoop(const Step& step)
    : nest_(views_of(step)), formula_(std::get<Formula>(step.work)) {}

void ChainLoop::run(const Routines& routines, std::span<const void* const> inputs, void* output,
                    const Threads& threads) const {
  nest_.for_each_block(
      threads, block_elements,
      [&](const LoopNest::PerView& offsets, int64_t rows, int64_t columns) {
        std::array<Operand, Formula::most_inputs> operands;
        for (size_t view = 1; view <= inputs.size(); ++view) {
          operands[view - 1] = {static_cast<const float*>(inputs[view - 1]) + offsets[view],
                                nest_.rows().strides[view], nest_.columns().strides[view] == 0};
        }
        formula_.run(
            routines, operands,
            {static_cast<float*>(output) + offsets[0], nest_.rows().strides[0], rows, columns});
      });
}

void run_pool(const Routines& routines, const Step& step, const void* input, void* output,
              const Threads& threads) {
  const bool is_max = std::get<Pool>(step.work).kind == Pool::Kind::max;
  const Encoding& from = step.inputs[0].encoding;
  const Encoding& to = step.output.encoding;
  if (!to.is_quantised()) {
    const auto routine = is_max ? routines.max_pool : routines.sum_pool;
    return for_each_window<float>(routines, step, input, output, threads,
                                  [&](PoolWindow window, float taps) {
                                    window.scale = 1 / taps;
                                    routine(window);
                                  });
  }
  const int8::Rounding rounding = int8::rounding_to(to);
  for_each_window<uint8_t>(
      routines, step, input, output, threads, [&](int8::PoolWindow window, float taps) {
        if (is_max) return routines.int8->max_pool(window);
        window.scale = from.scale / (to.scale * taps);
        const auto start = static_cast<int32_t>(-from.zero * window.rows * window.columns);
        routines.int8->sum_pool(window, start, rounding);
      });
}

void run_lookup(const Routines& routines, const Step& step, const void* input, void* output,
                const Threads& threads) {
  const int64_t total = count_elements(step.output.shape);
  threads.for_each(divide_up(total, item_elements), [&](int64_t item) {
    const int64_t first = item * item_elements;
    routines.int8->look_up(std::get<Lookup>(step.work), static_cast<const uint8_t*>(input) + first,
                           static_cast<uint8_t*>(output) + first,
                           std::min(item_elements, total - first));
  });
}

void run_sum(const Routines& routines, const Step& step, const void* input, void* output,
             const Threads& threads) {
  const int64_t count = std::get<Sum>(step.work).count;
  const int64_t total = count_elements(step.output.shape);
  const int64_t batch = divide_up(item_elements, std::max<int64_t>(count, 1));
  threads.for_each(divide_up(total, batch), [&](int64_t item) {
    const int64_t first = item * batch;
    routines.sum_runs(
        static_cast<const float*>(input) + first * count, count,
        {static_cast<float*>(output) + first, static_cast<size_t>(std::min(batch, total - first))});
  });
}

void run_resample(const Routines& routines, const Step& step, const void* input, void* output,
                  const Threads& threads) {
  const Resample& resample = std::get<Resample>(step.work);
  const Shape& from = step.inputs[0].shape;
  const int64_t channels = from[1];
  const int64_t height = std::ssize(resample.rows);
  const int64_t line_elements = std::ssize(resample.columns) * channels;
  for_each_unit(threads, from[0] * height, line_elements, [&](int64_t line) {
    const Resample::Tap& row = resample.rows[line % height];
    const float* const image =
        static_cast<const float*>(input) + line / height * from[2] * from[3] * channels;
    routines.blend_line({.upper = image + row.first * from[3] * channels,
                         .lower = image + row.second * from[3] * channels,
                         .lower_weight = row.second_weight,
                         .columns = resample.columns,
                         .channels = channels,
                         .output = static_cast<float*>(output) + line * line_elements});
  });
}

}  // namespace layerprof::engine::cpu
