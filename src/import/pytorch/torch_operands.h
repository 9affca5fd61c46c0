// The arguments of a call of a PyTorch operator, by their places.
#pragma once

#include <vector>

#include "import/pytorch/torch_work.h"

namespace layerprof::import {

// Asking for what was not recorded gives a harmless answer and spoils the count, which keeps each
// formula as short as it is on paper.
class TorchOperands {
 public:
  explicit TorchOperands(const TorchArguments& arguments);

  bool is_spoiled() const { return is_spoiled_; }
  double spoil();

  size_t size() const { return operands_.size(); }
  // One for a tensor, none for a number, and any number for a list of tensors.
  const std::vector<profile::Shape>& tensors(size_t place) const;
  int rank(size_t place) const;  // 0 for what is no tensor.
  double elements(size_t place) const;
  // A negative axis counts from the end.
  double extent(size_t place, int axis);
  // The elements of all the tensors among the first `places` arguments.
  double all_elements(size_t places = SIZE_MAX) const;
  // Those of the result of broadcasting all tensors against each other.
  double broadcast_elements() const;

  // A number, a truth or a list of either; none if it was left out.
  const std::vector<double>& values(size_t place) const;
  // A list of one value gives it for every index, as it does for every axis of a window.
  double value(size_t place, size_t index = 0);

  // Of the first tensor whose type is known.
  double element_bytes() const { return element_bytes_; }

 private:
  struct Operand {
    std::vector<profile::Shape> tensors;
    std::vector<double> values;
  };

  const Operand& at(size_t place) const;

  std::vector<Operand> operands_;
  double element_bytes_ = 0;
  bool is_spoiled_ = false;
};

}  // namespace layerprof::import
