// Arithmetic that works element by element: one operation, or several that run as one pass.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "engine/activation.h"

namespace layerprof::engine {

// The inputs are views of the output's shape, with a stride of 0 or 1 along its fastest axis.
// Inputs and output may have any encodings, so an identity also serves to quantise and dequantise.
struct Elementwise {
  enum class Kind {
    identity,
    add,
    subtract,
    multiply,
    divide,
    prelu,
    multiply_add,
    // The rest run only on the processor. True is 1 and false is 0.
    power,
    minimum,
    maximum,
    equal,
    less,
    less_or_equal,
    select,  // a != 0 ? b : c
  };

  Kind kind = Kind::identity;
};

constexpr size_t operand_count(Elementwise::Kind kind) {
  using Kind = Elementwise::Kind;
  return kind == Kind::identity ? 1 : kind == Kind::multiply_add || kind == Kind::select ? 3 : 2;
}

// The exact result. Operands that the operation does not have are ignored.
double evaluate(Elementwise::Kind kind, const std::array<double, 3>& operands);

// A chain of operations on floats, whose inner results never leave the first-level cache. As a
// step, its inputs are like those of Elementwise. Its result is that of the last operation.
struct Formula {
  static constexpr size_t most_inputs = 9;
  static constexpr size_t most_operations = 16;

  // An input of the formula, or the result of an earlier operation.
  struct Value {
    bool is_input = true;
    uint8_t index = 0;

    bool operator==(const Value&) const = default;
  };

  struct Operation {
    Elementwise::Kind kind = Elementwise::Kind::identity;
    std::array<Value, 3> operands{};
    Activation activation;
  };

  std::vector<Operation> operations;
};

}  // namespace layerprof::engine
