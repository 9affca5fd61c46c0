// The formulas for PyTorch's operators that copy, select, rearrange or only view data.
#include <algorithm>
#include <vector>

#include "import/pytorch/torch_formulas.h"

namespace layerprof::import {
namespace {

using Operands = TorchOperands;
using Count = TorchCount;
using Formula = TorchFormula;

constexpr double index_bytes = 8;

Formula conversion(double result_element_bytes) {
  return [=](Operands& operands) -> Count {
    return {0, operands.bytes(0) + operands.elements(0) * result_element_bytes};
  };
}

// The destination is written and not read.
Count copy(Operands& operands) { return {0, operands.all_bytes(2)}; }

// The look-ups below read only the parts of the table that they return.
Count embedding(Operands& operands) {
  const double outputs = operands.elements(1) * operands.extent(0, -1);
  return {0, operands.bytes(1) + 2 * outputs * operands.element_bytes()};
}

Count embedding_bag(Operands& operands) {
  const double row_bytes = operands.extent(0, -1) * operands.element_bytes();
  const double rows = operands.elements(1) + operands.elements(2);  // Those read, and the sums.
  return {operands.elements(1) * operands.extent(0, -1),
          operands.bytes(1) + operands.bytes(2) + rows * row_bytes};
}

// It adds the gradient's rows into a new table.
Count embedding_backward(Operands& operands) {
  const double table = operands.value(2) * operands.extent(0, -1);
  return {operands.elements(0), operands.all_bytes() + table * operands.element_bytes()};
}

Formula gather(size_t index) {
  return [index](Operands& operands) -> Count {
    return {0, operands.bytes(index) + 2 * operands.elements(index) * operands.element_bytes()};
  };
}

// The elements that the indices of argument 2 select along the axis that argument 1 names.
double count_selected(Operands& operands) {
  if (operands.values(1).empty()) return NAN;  // Older traces have no values.
  const double length = operands.extent(0, static_cast<int>(operands.value(1)));
  return operands.elements(0) / length * std::max(operands.elements(2), 1.0);
}

Count index_select(Operands& operands) {
  return {0, operands.bytes(2) + 2 * count_selected(operands) * operands.element_bytes()};
}

// How an operator such as scatter changes its first argument.
struct Update {
  bool takes_slices = false;  // Each index names a whole slice, and not one element.
  bool adds = false;          // So it reads the old value too.
  bool is_in_place = false;   // Otherwise the whole tensor is copied first.
};

Formula update(Update how) {
  return [how](Operands& operands) -> Count {
    const double changed = how.takes_slices ? count_selected(operands) : operands.elements(2);
    const double accesses = 1 + (operands.rank(3) > 0 ? 1 : 0) + (how.adds ? 1 : 0);
    const double copied = how.is_in_place ? 0 : 2 * operands.bytes(0);
    return {how.adds ? changed : 0,
            copied + operands.bytes(2) + accesses * changed * operands.element_bytes()};
  };
}

// The amounts come in pairs, starting with the last axis.
Count pad(Operands& operands) {
  const std::vector<double>& amounts = operands.values(1);
  if (amounts.empty()) return {};
  double outputs = operands.elements(0);
  for (size_t pair = 0; 2 * pair + 1 < amounts.size(); ++pair) {
    const double length = operands.extent(0, -1 - static_cast<int>(pair));
    outputs = outputs / length * (length + amounts[2 * pair] + amounts[2 * pair + 1]);
  }
  return {0, operands.bytes(0) + outputs * operands.element_bytes()};
}

Count repeat(Operands& operands) {
  if (operands.values(1).empty()) return {};
  double copies = 1;
  for (const double times : operands.values(1)) copies *= times;
  return {0, (1 + copies) * operands.bytes(0)};
}

// Comparisons depend on the data, so these two have bytes and no FLOPs. They also return indices.
Count sort(Operands& operands) {
  return {NAN, 2 * operands.bytes(0) + operands.elements(0) * index_bytes};
}

Count top_k(Operands& operands) {
  const double length = operands.extent(0, static_cast<int>(operands.value(2)));
  const double outputs = operands.elements(0) / length * operands.value(1);
  return {NAN, operands.bytes(0) + outputs * (operands.element_bytes() + index_bytes)};
}

// Its arguments are the kernel's size, the dilation, the padding and the stride.
Count image_to_columns(Operands& operands) {
  double outputs = operands.elements(0);
  for (int axis = 0; axis < 2; ++axis) {
    const double length = operands.extent(0, axis - 2);
    const double window = operands.value(1, axis);
    outputs = outputs / length * window *
              count_windows(length, window, operands.value(4, axis), operands.value(3, axis),
                            operands.value(2, axis));
  }
  return {0, operands.bytes(0) + outputs * operands.element_bytes()};
}

}  // namespace

void add_movement_formulas(TorchFormulas& formulas) {
  formulas.add("quantize_per_tensor", conversion(1));
  formulas.add("dequantize", conversion(sizeof(float)));
  formulas.add("copy fill zero", copy);
  formulas.add("embedding", embedding);
  formulas.add("embedding_bag _embedding_bag _embedding_bag_forward_only", embedding_bag);
  formulas.add("embedding_dense_backward", embedding_backward);
  formulas.add("gather", gather(2));
  formulas.add("take", gather(1));
  formulas.add("index_select", index_select);
  formulas.add("scatter", update({}));
  formulas.add("scatter_", update({.is_in_place = true}));
  formulas.add("scatter_add scatter_reduce", update({.adds = true}));
  formulas.add("scatter_add_ scatter_reduce_", update({.adds = true, .is_in_place = true}));
  formulas.add("index_copy index_fill", update({.takes_slices = true}));
  formulas.add("index_copy_ index_fill_", update({.takes_slices = true, .is_in_place = true}));
  formulas.add("index_add", update({.takes_slices = true, .adds = true}));
  formulas.add("index_add_", update({.takes_slices = true, .adds = true, .is_in_place = true}));
  formulas.add(
      "constant_pad_nd reflection_pad1d reflection_pad2d reflection_pad3d replication_pad1d "
      "replication_pad2d replication_pad3d",
      pad);
  formulas.add("repeat", repeat);
  formulas.add("im2col", image_to_columns);
  formulas.add("sort", sort);
  formulas.add("topk", top_k);
  // Kineto records neither their indices nor a list's type. torch_calls.cpp finds their bytes.
  formulas.add("index _index_put_impl cat stack", [](Operands&) { return Count(); });
  // Views, allocations and queries; then operators that leave any copying to those that they call.
  formulas.add(
      "alias as_strided broadcast_tensors broadcast_to chunk detach diagonal expand expand_as "
      "lift_fresh movedim narrow numpy_T mT permute real imag select slice split split_with_sizes "
      "squeeze swapaxes t tensor_split transpose unbind unflatten unfold unsafe_chunk unsafe_split "
      "unsqueeze view view_as view_as_complex view_as_real _reshape_alias _unsafe_view empty "
      "empty_like empty_strided new_empty new_empty_strided resize resize_as set "
      "_empty_affine_quantized result_type size "
      "stride is_nonzero item _local_scalar_dense resolve_conj resolve_neg "
      "contiguous flatten reshape reshape_as to _to_copy type_as zeros zeros_like new_zeros ones "
      "ones_like new_ones full full_like new_full index_put",
      [](Operands&) { return Count{.bytes = 0}; });
}

}  // namespace layerprof::import
