#include "engine/cpu/formula_loop.h"

#include <algorithm>

#include "engine/cpu/memory.h"

namespace layerprof::engine::cpu {

void compute_operation(const Routines& routines, Elementwise::Kind kind,
                       const Activation& activation, const std::array<Operand, 3>& operands,
                       const Block& output) {
  if (kind == Elementwise::Kind::identity)
    return routines.activate(activation, 0, operands[0], output);
  routines.elementwise(kind, operands, output);
  if (activation.kind != Activation::Kind::none) {
    routines.activate(activation, 0, {output.data, output.row_stride}, output);
  }
}

FormulaLoop::FormulaLoop(const Formula& formula) : formula_(formula) {
  using PerOperation = std::array<size_t, Formula::most_operations>;
  PerOperation last_reader{};
  for (size_t index = 0; index < formula.operations.size(); ++index) {
    const Formula::Operation& operation = formula.operations[index];
    for (const Formula::Value operand :
         std::span(operation.operands).first(operand_count(operation.kind))) {
      if (!operand.is_input) last_reader[operand.index] = index;
    }
  }
  PerOperation taken_until{};
  for (size_t index = 0; index < formula.operations.size(); ++index) {
    auto* const free = std::ranges::find_if(taken_until, [&](size_t end) { return end <= index; });
    *free = last_reader[index];
    places_[index] = static_cast<uint8_t>(free - taken_until.begin());
  }
}

void FormulaLoop::run(const Routines& routines, std::span<const Operand> inputs,
                      const Block& output) const {
  constexpr int64_t piece_elements = 1536;
  alignas(cache_line_bytes) float room[Formula::most_operations][piece_elements];
  const int64_t width = std::min(output.columns, piece_elements);
  const int64_t height = piece_elements / width;
  for (int64_t row = 0; row < output.rows; row += height) {
    for (int64_t column = 0; column < output.columns; column += width) {
      Block piece{nullptr, width, std::min(height, output.rows - row),
                  std::min(width, output.columns - column)};
      for (size_t index = 0; index < formula_.operations.size(); ++index) {
        const Formula::Operation& operation = formula_.operations[index];
        std::array<Operand, 3> operands;
        for (size_t at = 0; at < operand_count(operation.kind); ++at) {
          const Formula::Value value = operation.operands[at];
          Operand& operand = operands[at];
          operand =
              value.is_input ? inputs[value.index] : Operand{room[places_[value.index]], width};
          if (value.is_input)
            operand.data += row * operand.row_stride + (operand.repeats ? 0 : column);
        }
        piece.data = room[places_[index]];
        if (index + 1 == formula_.operations.size()) {
          piece.data = output.data + row * output.row_stride + column;
          piece.row_stride = output.row_stride;
        }
        compute_operation(routines, operation.kind, operation.activation, operands, piece);
      }
    }
  }
}

}  // namespace layerprof::engine::cpu
