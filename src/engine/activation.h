// The function of one value that a step may apply to each of its results.
#pragma once

#include <limits>
#include <vector>

namespace layerprof::engine {

struct Activation {
  enum class Kind {
    none,
    clamp,         // min(max(x, alpha), beta): Relu and Clip
    leaky,         // x < 0 ? alpha x : x
    leaky_slopes,  // x < 0 ? slopes[channel] x : x
    sigmoid,
    silu,          // x sigmoid(x)
    hard_sigmoid,  // min(max(alpha x + beta, 0), 1)
    hard_swish,    // x hard_sigmoid(x)
    tanh,
    // The rest run only on the processor.
    gelu,
    gelu_tanh,   // GELU's approximation by tanh
    quick_gelu,  // x sigmoid(alpha x)
    elu,         // x < 0 ? alpha (e^x - 1) : x
    softplus,
    erf,
    exp,
    log,
    sin,
    cos,
    square,
    square_root,
    reciprocal,
    negate,
    absolute,
    floor,
    ceil,
    round,
    is_nan,  // Here and below, true is 1 and false is 0.
    is_zero,
    is_not_zero,
  };

  Kind kind = Kind::none;
  float alpha = 0;
  float beta = 0;
  std::vector<float> slopes;

  static Activation relu() { return {Kind::clamp, 0, std::numeric_limits<float>::infinity()}; }
};

// The exact result. Slopes for each channel are not applied.
double evaluate(const Activation& activation, double x);

}  // namespace layerprof::engine
