// An activation, as a GPU computes it. The engine's kinds fold into four forms, since a tensor-core
// kernel holds a copy of this code for each value in its registers.
#pragma once

#include <cmath>

#include "engine/cuda/kernels/quads.h"

namespace layerprof::engine::cuda {

struct Curve {
  enum class Form {
    none,
    clamp,     // Between alpha and beta.
    leaky,     // x < 0 ? slope x : x
    logistic,  // The gate is 1 / (1 + exp(-alpha x)).
    ramp,      // The gate is alpha x + beta, between 0 and 1.
  };

  Form form = Form::none;
  float alpha = 0;
  float beta = 0;
  // The result of a gate is gate * x if it `multiplies`, and else gate * scale + shift.
  bool multiplies = false;
  float scale = 1;
  float shift = 0;
};

// A NaN stays a NaN.
LAYERPROF_KERNEL_CODE float clamp(float value, float low, float high) {
  value = value < low ? low : value;
  return value > high ? high : value;
}

LAYERPROF_KERNEL_CODE float logistic(float value) {
#ifdef __CUDA_ARCH__
  return __fdividef(1, 1 + __expf(-value));
#else
  return 1 / (1 + std::exp(-value));
#endif
}

// All the quads are of the same channels, which have these `slopes` if the curve is leaky.
template <int Count>
LAYERPROF_KERNEL_CODE void activate(const Curve& curve, const Quad& slopes, Quad (&quads)[Count]) {
  const auto map = [&](const auto& function) {
    LAYERPROF_UNROLLED
    for (Quad& quad : quads) {
      LAYERPROF_UNROLLED
      for (int lane = 0; lane < quad_size; ++lane) quad[lane] = function(quad[lane], slopes[lane]);
    }
  };
  const auto gated = [&](float value, float gate) {
    return gate * (curve.multiplies ? value : curve.scale) + curve.shift;
  };
  if (curve.form == Curve::Form::clamp) {
    map([&](float value, float) { return clamp(value, curve.alpha, curve.beta); });
  } else if (curve.form == Curve::Form::leaky) {
    map([](float value, float slope) { return value < 0 ? slope * value : value; });
  } else if (curve.form == Curve::Form::logistic) {
    map([&](float value, float) { return gated(value, logistic(curve.alpha * value)); });
  } else if (curve.form == Curve::Form::ramp) {
    map([&](float value, float) {
      return gated(value, clamp(curve.alpha * value + curve.beta, 0, 1));
    });
  }
}

}  // namespace layerprof::engine::cuda
