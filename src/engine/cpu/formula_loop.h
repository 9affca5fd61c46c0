// Computes a formula on a block of elements, a piece at a time.
#pragma once

#include <array>
#include <span>

#include "engine/cpu/routines.h"
#include "engine/formula.h"

namespace layerprof::engine::cpu {

// One operation and its activation. The output may be one of the operands.
void compute_operation(const Routines& routines, Elementwise::Kind kind,
                       const Activation& activation, const std::array<Operand, 3>& operands,
                       const Block& output);

class FormulaLoop {
 public:
  // `formula` must outlive it.
  explicit FormulaLoop(const Formula& formula);

  // The output may be one of the inputs.
  void run(const Routines& routines, std::span<const Operand> inputs, const Block& output) const;

 private:
  const Formula& formula_;
  // Where each operation's result is kept. A place is used again once its result has been read.
  std::array<uint8_t, Formula::most_operations> places_{};
};

}  // namespace layerprof::engine::cpu
