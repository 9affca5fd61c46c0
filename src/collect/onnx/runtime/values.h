// Tensors as ONNX Runtime holds them. One run's outputs can be the next one's inputs, uncopied.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "collect/onnx/inputs/tensor_data.h"
#include "collect/onnx/runtime/runtime.h"

struct OrtValue;

namespace layerprof::collect {

using Value = std::shared_ptr<OrtValue>;
using Values = std::map<std::string, Value>;

// Failures are thrown as RuntimeError.
Value to_value(const Runtime& runtime, TensorData data);
Values to_values(const Runtime& runtime, Inputs inputs);

// Both give nothing for a value that is no tensor of numbers.
std::optional<TensorData> copy_of(const Runtime& runtime, const Value& value);
// Those of `values` that are.
std::map<std::string, TensorData> copies_of(const Runtime& runtime, const Values& values);
// Of a tensor of [batch, ..., features], the last row of each item, as [batch, features].
std::optional<TensorData> copy_last_rows(const Runtime& runtime, const Value& value);

}  // namespace layerprof::collect
