#include "engine/cpu/rows/row_blocks.h"

#include <algorithm>
#include <cmath>

#include "engine/cpu/formula_loop.h"

namespace layerprof::engine::cpu::rows {

RowBlocks::RowBlocks(const MatrixProduct& problem, const Choice& choice, int64_t panel_width,
                     int64_t unit)
    : window_(problem.window),
      batch_(problem.batch),
      panels_(divide_up(problem.columns, panel_width)),
      splits_(std::min(choice.channel_split, panels_)) {
  constexpr int64_t longest_block = 4096;  // Bounds the scratch memory.
  const int64_t rows = divide_up(window_.output, window_.dilation);
  const int64_t blocks = divide_up(rows, std::min(choice.row_block, longest_block));
  most_rows_ = round_up(divide_up(rows, blocks), unit);
  steps_ = divide_up(rows, most_rows_);
}

RowBlock RowBlocks::block_at(int64_t index) const {
  const int64_t phase = index % window_.dilation;
  const int64_t first = index / window_.dilation % steps_ * most_rows_ * window_.dilation + phase;
  return {index / window_.dilation / steps_, first,
          std::min(most_rows_, divide_up(window_.output - first, window_.dilation))};
}

float* Results::output() const {
  return static_cast<float*>(operands_.output) +
         (sequence_ * problem_.window.output + row_) * problem_.columns + column_;
}

Operand Results::operand_of(const RowOperands::Input& input) const {
  return {input.data + sequence_ * input.batch_stride + row_ * input.row_stride +
              (input.repeats ? 0 : column_),
          input.row_stride * problem_.window.dilation, input.repeats};
}

Operand Results::wanted() const {
  for (const RowOperands::Input& input : operands_.rows.inputs) {
    if (input.row_stride != 0 && !input.repeats) return operand_of(input);
  }
  return {output(), output_stride()};
}

void Results::finish(const cpu::Routines& routines, const Block& products) const {
  const Block to{output(), output_stride(), products.rows,
                 std::min(products.columns, problem_.columns - column_)};
  const RowOperands& rows = operands_.rows;
  if (rows.epilogue == nullptr) {
    if (products.data != to.data) copy_block(routines, products.data, products.row_stride, 1, to);
    return;
  }
  std::array<Operand, Formula::most_inputs> inputs;
  inputs[0] = {products.data, products.row_stride};
  for (size_t index = 0; index < rows.inputs.size(); ++index) {
    inputs[index + 1] = operand_of(rows.inputs[index]);
  }
  rows.epilogue->run(routines, inputs, to);
}

void share_among_threads(const MatrixProduct& problem, int64_t most_rows, int64_t panel_width,
                         const Machine& machine, Choice& choice) {
  // With fewer rows than this, a thread would wait for its weights to arrive from memory.
  constexpr int64_t fewest_own_rows = 96;
  // Several items for each thread let a fast one help a slow one.
  constexpr int64_t items_for_thread = 12;
  // An item with fewer multiplications, or weights to fetch, is not worth handing to a thread.
  constexpr int64_t least_item_work = 1 << 18;
  constexpr int64_t rows_that_a_fetch_costs = 8;

  const int64_t rows = divide_up(problem.window.output, problem.window.dilation);
  const int64_t runs = problem.batch * problem.window.dilation;
  int64_t steps = divide_up(rows, most_rows);
  if (runs == 1 && rows >= fewest_own_rows * machine.threads)
    steps = round_up(steps, machine.threads);
  choice.row_block = divide_up(rows, steps);
  if (machine.threads == 1) return;
  const int64_t block_work = (choice.row_block + rows_that_a_fetch_costs) * problem.depth *
                             problem.window.kernel * problem.columns;
  choice.channel_split =
      std::min({divide_up(items_for_thread * machine.threads, runs * steps),
                divide_up(problem.columns, panel_width), divide_up(block_work, least_item_work)});
}

std::vector<Candidate> vary(const Choice& usual, const MatrixProduct& problem,
                            bool has_depth_blocks, const Machine& machine) {
  const double cycles =
      static_cast<double>(problem.output_rows()) *
      static_cast<double>(problem.depth * problem.window.kernel * problem.columns) /
      static_cast<double>(2 * machine.routines->lanes * machine.threads);
  std::vector<Candidate> candidates;
  const auto scaled = [](int64_t value, int power) {
    return std::max<int64_t>(power < 0 ? value >> -power : value << power, 1);
  };
  for (const int rows : {0, -1, 1, -2}) {
    for (const int depth : {0, -1, 1, -2}) {
      for (const int split : {0, -2, 1}) {
        Choice choice = usual;
        choice.row_block = std::min(scaled(usual.row_block, rows), problem.window.output);
        if (has_depth_blocks) choice.panel_block = scaled(usual.panel_block, depth);
        if (machine.threads > 1) choice.channel_split = scaled(usual.channel_split, split);
        if (std::ranges::count(candidates, choice, &Candidate::choice) > 0) continue;
        const int distance = std::abs(rows) + std::abs(depth) + std::abs(split);
        candidates.push_back({choice, cycles * (1 + 0.02 * distance)});
      }
    }
  }
  return candidates;
}

void read_float_panel(const MatrixProduct& problem, const Weights& weights, int64_t first_column,
                      int64_t padded_depth, int64_t width, const cpu::Routines& routines,
                      float* panel) {
  const int64_t taps = problem.window.kernel;
  const int64_t columns = std::min(width, problem.columns - first_column);
  const std::span<float> all(panel, taps * padded_depth * width);
  if (columns < width || padded_depth > problem.depth) std::ranges::fill(all, 0.0F);
  for (int64_t tap = 0; tap < taps; ++tap) {
    copy_block(routines, weights.floats() + first_column * weights.output_stride + tap,
               weights.input_stride, weights.output_stride,
               {panel + tap * padded_depth * width, width, problem.depth, columns});
  }
  if (weights.scale == 1) return;
  for (float& weight : all) weight *= weights.scale;
}

void copy_block(const cpu::Routines& routines, const float* from, int64_t row_stride,
                int64_t column_stride, const Block& to) {
  if (column_stride <= 1) {
    return routines.elementwise(Elementwise::Kind::identity,
                                {{{from, row_stride, column_stride == 0}}}, to);
  }
  if (row_stride == 1) return routines.transpose(from, column_stride, to);
  for (int64_t row = 0; row < to.rows; ++row) {
    for (int64_t column = 0; column < to.columns; ++column) {
      to.data[row * to.row_stride + column] = from[row * row_stride + column * column_stride];
    }
  }
}

}  // namespace layerprof::engine::cpu::rows
