// What the formulas for PyTorch's operators share. torch_work.cpp has those for arithmetic, and
// torch_movement.cpp those for operators that mostly move data.
#pragma once

#include <cmath>
#include <functional>
#include <string_view>
#include <unordered_map>

#include "import/pytorch/torch_operands.h"
#include "platform/text.h"

namespace layerprof::import {

// A figure that cannot be known is NaN.
struct TorchCount {
  double flops = 0;
  double bytes = NAN;         // Read and written.
  double streamed_bytes = 0;  // See profile::Work.
};

using TorchFormula = std::function<TorchCount(TorchOperands&)>;

struct TorchFormulas {
  // `names` are separated by spaces, and have no "aten::". A name also covers the in-place form,
  // unless that has a formula of its own.
  void add(std::string_view names, const TorchFormula& formula) {
    for (const std::string_view name : split(names, ' ')) by_name.emplace(name, formula);
  }

  std::unordered_map<std::string_view, TorchFormula> by_name;
};

void add_movement_formulas(TorchFormulas& formulas);

// How many positions a sliding window takes along one axis.
inline double count_windows(double length, double window, double stride, double padding,
                            double dilation, bool rounds_up = false) {
  const double steps = (length + 2 * padding - dilation * (window - 1) - 1) / stride;
  return (rounds_up ? std::ceil(steps) : std::floor(steps)) + 1;
}

}  // namespace layerprof::import
