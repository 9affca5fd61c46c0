#include "engine/cpu/rows/steps.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <stdexcept>

#include "engine/cpu/rows/routines.h"
#include "engine/cpu/rows/row_blocks.h"

namespace layerprof::engine::cpu::rows {
namespace {

// Less than this is not worth handing to another thread.
constexpr int64_t item_elements = 8192;

// Calls `work(row)` for each of `rows`, which have `length` elements each.
template <typename Work>
void for_each_row(const Threads& threads, int64_t rows, int64_t length, const Work& work) {
  const int64_t batch = divide_up(item_elements, std::max<int64_t>(length, 1));
  threads.for_each(divide_up(rows, batch), [&](int64_t item) {
    for (int64_t row = item * batch; row < std::min(rows, (item + 1) * batch); ++row) work(row);
  });
}

template <typename Work>
class StepOf : public RowStep {
 public:
  StepOf(const Step& step, const Machine& machine)
      : step_(step),
        work_(std::get<Work>(step.work)),
        routines_(*machine.routines),
        loops_(*routines_.rows),
        count_(count_elements(step.inputs[0].shape)) {}

 protected:
  const Step& step() const { return step_; }
  const Work& work() const { return work_; }
  const cpu::Routines& routines() const { return routines_; }
  const Routines& loops() const { return loops_; }
  int64_t input_count() const { return count_; }

 private:
  const Step& step_;
  const Work& work_;
  const cpu::Routines& routines_;
  const Routines& loops_;
  int64_t count_;
};

struct SoftmaxStep final : StepOf<Softmax> {
  using StepOf::StepOf;
  std::string_view name() const override { return "softmax"; }

  void run(Inputs inputs, void* output, const Threads& threads) const override {
    const int64_t count = work().count;
    for_each_row(threads, input_count() / count, count, [&](int64_t row) {
      float* const results = static_cast<float*>(output) + row * count;
      const float factor =
          1 / loops().exponentiate(floats(inputs[0]) + row * count, count, results).sum;
      routines().elementwise(Elementwise::Kind::multiply, {{{results}, {&factor, 0, true}}},
                             {results, 0, 1, count});
    });
  }
};

struct NormaliseStep final : StepOf<Normalise> {
  using StepOf::StepOf;
  std::string_view name() const override { return "normalise"; }

  void run(Inputs inputs, void* output, const Threads& threads) const override {
    const int64_t count = work().count;
    const float* const scales = work().has_scale ? floats(inputs[1]) : nullptr;
    const float* const shifts = work().has_shift ? floats(inputs.back()) : nullptr;
    for_each_row(threads, input_count() / count, count, [&](int64_t row) {
      loops().normalise(work(), floats(inputs[0]) + row * count, scales, shifts,
                        static_cast<float*>(output) + row * count);
    });
  }
};

// Each part of the rows is measured while it is in the cache, and the parts are then combined.
struct MomentsStep final : StepOf<ColumnMoments> {
  using StepOf::StepOf;
  std::string_view name() const override { return "moments"; }

  static constexpr int64_t part_rows = 64;
  int64_t batch = step().inputs[0].shape[0];
  int64_t rows = step().inputs[0].shape[1];
  int64_t columns = step().inputs[0].shape[2];
  int64_t parts = divide_up(rows, part_rows);

  int64_t rows_of(int64_t part) const { return std::min(part_rows, rows - part * part_rows); }

  int64_t shared_scratch_bytes() const override {
    return round_up((batch * parts + 2) * 2 * columns * float_bytes, cache_line_bytes);
  }

  void run(Inputs inputs, void* output, const Threads& threads) const override {
    auto* const sums = reinterpret_cast<double*>(threads.shared_scratch);
    auto* const partial = reinterpret_cast<float*>(sums + 2 * columns);
    for_each_row(threads, batch * parts, part_rows * columns, [&](int64_t item) {
      const int64_t first = item / parts * rows + item % parts * part_rows;
      float* const means = partial + item * 2 * columns;
      loops().column_moments(floats(inputs[0]) + first * columns, rows_of(item % parts), columns,
                             means, means + columns);
    });
    for (int64_t sequence = 0; sequence < batch; ++sequence) {
      combine(partial + sequence * parts * 2 * columns, sums,
              static_cast<float*>(output) + sequence * 2 * columns);
    }
  }

  // Distances are taken from the first part's mean, so that a large mean costs no digits.
  void combine(const float* partial, double* sums, float* output) const {
    double* const squares = sums + columns;
    std::fill_n(sums, 2 * columns, 0.0);
    for (int64_t part = 0; part < parts; ++part) {
      const float* const own = partial + part * 2 * columns;
      const auto weight = static_cast<double>(rows_of(part));
      for (int64_t column = 0; column < columns; ++column) {
        const double distance = static_cast<double>(own[column]) - partial[column];
        sums[column] += weight * distance;
        squares[column] += weight * distance * distance + own[columns + column];
      }
    }
    for (int64_t column = 0; column < columns; ++column) {
      const double distance = sums[column] / static_cast<double>(rows);
      const double variance = squares[column] / static_cast<double>(rows) - distance * distance;
      output[column] = static_cast<float>(partial[column] + distance);
      output[columns + column] =
          static_cast<float>(1 / std::sqrt(std::max(variance, 0.0) + work().epsilon));
    }
  }
};

struct RotateStep final : StepOf<Rotate> {
  using StepOf::StepOf;
  std::string_view name() const override { return "rotate"; }

  template <bool IsInterleaved>
  static void rotate(const float* __restrict from, const float* cosines, const float* sines,
                     int64_t pairs, float* __restrict to) {
    for (int64_t pair = 0; pair < pairs; ++pair) {
      const int64_t first = IsInterleaved ? 2 * pair : pair;
      const int64_t second = IsInterleaved ? first + 1 : first + pairs;
      to[first] = from[first] * cosines[pair] - from[second] * sines[pair];
      to[second] = from[second] * cosines[pair] + from[first] * sines[pair];
    }
  }

  void run(Inputs inputs, void* output, const Threads& threads) const override {
    const View& input = step().inputs[0];
    const Shape& shape = input.shape;
    const int64_t pairs = step().inputs[1].shape[1];
    for_each_row(threads, shape[0] * shape[2], shape[1] * shape[3], [&](int64_t token) {
      const int64_t table = work().positions[token] * pairs;
      for (int64_t head = 0; head < shape[1]; ++head) {
        const auto offset = [&](const Shape& strides) {
          return token / shape[2] * strides[0] + head * strides[1] + token % shape[2] * strides[2];
        };
        const float* const from = floats(inputs[0]) + offset(input.strides);
        float* const to = static_cast<float*>(output) + offset(step().output.strides);
        (work().is_interleaved ? rotate<true> : rotate<false>)(from, floats(inputs[1]) + table,
                                                               floats(inputs[2]) + table, pairs,
                                                               to);
        std::copy(from + 2 * pairs, from + shape[3], to + 2 * pairs);
      }
    });
  }
};

struct AppendStep final : StepOf<AppendToCache> {
  using StepOf::StepOf;
  std::string_view name() const override { return "append"; }

  void run(Inputs inputs, void* output, const Threads& threads) const override {
    const View& added = step().inputs[0];
    const int64_t heads = added.shape[1];
    const int64_t rows = added.shape[2];
    const int64_t size = added.shape[3];
    const int64_t capacity = step().output.shape[2];
    const bool is_in_place = inputs.size() > 1 && inputs[1] == output;
    for_each_row(
        threads, added.shape[0] * heads, (is_in_place ? rows : capacity) * size, [&](int64_t head) {
          float* const cache = static_cast<float*>(output) + head * capacity * size;
          const int64_t kept = work().kept[head / heads];
          if (!is_in_place) {
            if (kept > 0) {
              std::copy_n(floats(inputs[1]) + head * step().inputs[1].shape[2] * size, kept * size,
                          cache);
            }
            std::fill(cache + (kept + rows) * size, cache + capacity * size, 0.0F);
          }
          copy_block(
              routines(),
              floats(inputs[0]) + head / heads * added.strides[0] + head % heads * added.strides[1],
              added.strides[2], 1, {cache + kept * size, size, rows, size});
        });
  }
};

struct RangeStep final : StepOf<FindRange> {
  using StepOf::StepOf;
  using Range = std::array<float, 2>;
  std::string_view name() const override { return "range"; }

  int64_t parts = divide_up(input_count(), 4 * item_elements);

  int64_t shared_scratch_bytes() const override {
    return round_up(parts * int64_t{sizeof(Range)}, cache_line_bytes);
  }

  void run(Inputs inputs, void* output, const Threads& threads) const override {
    auto* const ranges = reinterpret_cast<Range*>(threads.shared_scratch);
    threads.for_each(parts, [&](int64_t part) {
      const int64_t first = part * 4 * item_elements;
      Range range{};
      loops().find_range(floats(inputs[0]) + first,
                         std::min(4 * item_elements, input_count() - first), range);
      ranges[part] = range;
    });
    float lowest = 0;
    float highest = 0;
    for (const Range& range : std::span(ranges, parts)) {
      lowest = std::min(lowest, range[0]);
      highest = std::max(highest, range[1]);
    }
    const float scale = highest == lowest ? 1 : (highest - lowest) / 255;
    const float zero = -lowest / scale;
    static_cast<float*>(output)[0] = scale;
    static_cast<float*>(output)[1] = zero > 0 ? std::nearbyint(std::min(zero, 255.0F)) : 0;
  }
};

struct ConvertStep final : StepOf<ConvertType> {
  using StepOf::StepOf;
  std::string_view name() const override { return "convert"; }

  template <typename From, typename To>
  void convert(const void* input, void* output, const Threads& threads) const {
    threads.for_each(divide_up(input_count(), 4 * item_elements), [&](int64_t item) {
      const int64_t first = item * 4 * item_elements;
      const From* const from = static_cast<const From*>(input) + first;
      std::transform(from, from + std::min(4 * item_elements, input_count() - first),
                     static_cast<To*>(output) + first,
                     [](From value) { return static_cast<To>(value); });
    });
  }

  void run(Inputs inputs, void* output, const Threads& threads) const override {
    switch (step().inputs[0].encoding.type) {
      case graph::ElementType::boolean:
        return convert<uint8_t, float>(inputs[0], output, threads);
      case graph::ElementType::int32:
        return convert<int32_t, float>(inputs[0], output, threads);
      default:
        return convert<float, bool>(inputs[0], output, threads);
    }
  }
};

// A work item is a block of rows by one panel of the right matrix, which is packed as it is needed.
struct BatchesStep final : StepOf<MultiplyBatches> {
  using StepOf::StepOf;
  std::string_view name() const override { return "batches"; }

  static constexpr int64_t block_rows = 192;
  static constexpr int64_t chunk_depth = 512;
  const View& left = step().inputs[0];
  const View& right = step().inputs[1];
  std::array<std::vector<int64_t>, 3> offsets = {matrix_offsets(left), matrix_offsets(right),
                                                 matrix_offsets(step().output)};
  int64_t rows = left.shape.end()[-2];
  int64_t depth = left.shape.back();
  int64_t columns = right.shape.back();
  int64_t width = loops().panel_vectors * routines().lanes;

  int64_t scratch_bytes() const override {
    return (block_rows + chunk_depth) * width * float_bytes;
  }

  void run(Inputs inputs, void* output, const Threads& threads) const override {
    const int64_t panels = divide_up(columns, width);
    const int64_t blocks = divide_up(rows, block_rows);
    const int64_t items = std::ssize(offsets[0]) * blocks * panels;
    const int64_t item_work = std::min(rows + 8, block_rows) * depth * std::min(columns, width);
    const int64_t batch = divide_up(32 * item_elements, std::max<int64_t>(item_work, 1));
    threads.share(divide_up(items, batch), [&](Worker& worker) {
      while (const std::optional<int64_t> first = worker.next_item()) {
        for (int64_t item = *first * batch; item < std::min(items, (*first + 1) * batch); ++item) {
          const int64_t matrix = item / panels / blocks;
          const int64_t row = item / panels % blocks * block_rows;
          const int64_t column = item % panels * width;
          const int64_t stride = step().output.strides.end()[-2];
          multiply(floats(inputs[0]) + offsets[0][matrix] + row * left.strides.end()[-2],
                   floats(inputs[1]) + offsets[1][matrix] + column * right.strides.back(),
                   {static_cast<float*>(output) + offsets[2][matrix] + row * stride + column,
                    stride, std::min(block_rows, rows - row), std::min(width, columns - column)},
                   reinterpret_cast<float*>(worker.scratch()));
        }
      }
    });
  }

  void multiply(const float* from_left, const float* from_right, const Block& output,
                float* scratch) const {
    const int64_t vectors = divide_up(output.columns, routines().lanes);
    const int64_t stride = vectors * routines().lanes;
    const bool is_whole = output.columns == stride;
    const Block sums = is_whole ? output : Block{scratch + chunk_depth * width, stride};
    for (int64_t first = 0; first == 0 || first < depth; first += chunk_depth) {
      const int64_t count = std::min(chunk_depth, depth - first);
      if (!is_whole) std::fill_n(scratch, count * stride, 0.0F);
      copy_block(routines(), from_right + first * right.strides.end()[-2], right.strides.end()[-2],
                 right.strides.back(), {scratch, stride, count, output.columns});
      TileProduct product{
          .rows = reinterpret_cast<const std::byte*>(from_left + first * left.strides.back()),
          .row_bytes = left.strides.end()[-2] * float_bytes,
          .word_bytes = left.strides.back() * float_bytes,
          .depth = count,
          .panel = reinterpret_cast<const std::byte*>(scratch),
          .panel_bytes = stride * float_bytes,
          .start = first > 0 ? sums.data : nullptr,
          .start_stride = sums.row_stride,
          .output = sums.data,
          .output_stride = sums.row_stride,
          .prefetch = reinterpret_cast<uintptr_t>(scratch)};
      loops().floats[vectors - 1].multiply(product, output.rows);
    }
    if (!is_whole) copy_block(routines(), sums.data, stride, 1, output);
  }
};

}  // namespace

std::unique_ptr<RowStep> make_step(const Step& step, const Machine& machine) {
  const auto does = [&]<typename Work>(const Work&) {
    return std::holds_alternative<Work>(step.work);
  };
  if (does(Attend{})) return make_attention(step, machine);
  if (does(Softmax{})) return std::make_unique<SoftmaxStep>(step, machine);
  if (does(Normalise{})) return std::make_unique<NormaliseStep>(step, machine);
  if (does(ColumnMoments{})) return std::make_unique<MomentsStep>(step, machine);
  if (does(Rotate{})) return std::make_unique<RotateStep>(step, machine);
  if (does(AppendToCache{})) return std::make_unique<AppendStep>(step, machine);
  if (does(FindRange{})) return std::make_unique<RangeStep>(step, machine);
  if (does(ConvertType{})) return std::make_unique<ConvertStep>(step, machine);
  if (does(MultiplyBatches{})) return std::make_unique<BatchesStep>(step, machine);
  throw std::logic_error("the processor has no routine for a step");
}

std::vector<int64_t> matrix_offsets(const View& view) {
  const Shape leading(view.shape.begin(), view.shape.end() - 2);
  std::vector<int64_t> offsets(count_elements(leading));
  int64_t filled = 1;
  for (size_t axis = leading.size(); axis-- > 0 && !offsets.empty();) {
    for (int64_t at = filled; at < filled * leading[axis]; ++at) {
      offsets[at] = offsets[at - filled] + view.strides[axis];
    }
    filled *= leading[axis];
  }
  return offsets;
}

}  // namespace layerprof::engine::cpu::rows
