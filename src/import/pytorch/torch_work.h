// The FLOPs and bytes of one call of a PyTorch operator, from what Kineto records of its arguments.
// They are counted as for an ONNX model's nodes: see docs/measurement.md.
#pragma once

#include <string_view>

#include "profile/profile.h"

namespace layerprof::import {

// Each is a JSON list with a member for each argument, or empty if it was not recorded.
struct TorchArguments {
  std::string_view shapes;  // [[2, 3], [], [[2], [2]]]
  std::string_view types;   // ["float", "Scalar", "TensorList"]
  std::string_view values;  // ["", "[1, 1]", "False"]
  bool is_sparse = false;   // A matrix is sparse, so its shape does not give the work.
};

// Unknown if the operator has no formula, or an argument that it needs was not recorded. Both
// figures are 0 for a view, and for an operator that leaves all its work to those that it calls.
profile::Work count_torch_work(std::string_view name, const TorchArguments& arguments);

bool has_integer_arithmetic(std::string_view name);

// Whether calls on the same shapes can differ in their work, because of an argument like a stride.
bool work_depends_on_values(std::string_view name);

}  // namespace layerprof::import
