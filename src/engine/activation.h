// The activation function that a step may apply to each of its results.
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
  };

  Kind kind = Kind::none;
  float alpha = 0;
  float beta = 0;
  std::vector<float> slopes;

  static Activation relu() { return {Kind::clamp, 0, std::numeric_limits<float>::infinity()}; }
};

}  // namespace layerprof::engine
