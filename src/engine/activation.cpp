#include "engine/activation.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace layerprof::engine {

double evaluate(const Activation& activation, double x) {
  using Kind = Activation::Kind;
  const double alpha = activation.alpha;
  const double beta = activation.beta;
  const auto sigmoid = [](double value) { return 1 / (1 + std::exp(-value)); };
  switch (activation.kind) {
    case Kind::none:
    case Kind::leaky_slopes:
      break;
    case Kind::clamp:
      return std::min(std::max(x, alpha), beta);
    case Kind::leaky:
      return x < 0 ? alpha * x : x;
    case Kind::sigmoid:
      return sigmoid(x);
    case Kind::silu:
      return x * sigmoid(x);
    case Kind::hard_sigmoid:
      return std::clamp(alpha * x + beta, 0.0, 1.0);
    case Kind::hard_swish:
      return x * std::clamp(alpha * x + beta, 0.0, 1.0);
    case Kind::tanh:
      return std::tanh(x);
    case Kind::gelu:
      return x * std::erfc(-x / std::numbers::sqrt2) / 2;
    case Kind::gelu_tanh:
      return x * sigmoid(std::sqrt(8 / std::numbers::pi) * (x + 0.044715 * x * x * x));
    case Kind::quick_gelu:
      return x * sigmoid(alpha * x);
    case Kind::elu:
      return x < 0 ? alpha * std::expm1(x) : x;
    case Kind::softplus:
      return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
    case Kind::erf:
      return std::erf(x);
    case Kind::exp:
      return std::exp(x);
    case Kind::log:
      return std::log(x);
    case Kind::sin:
      return std::sin(x);
    case Kind::cos:
      return std::cos(x);
    case Kind::square:
      return x * x;
    case Kind::square_root:
      return std::sqrt(x);
    case Kind::reciprocal:
      return 1 / x;
    case Kind::negate:
      return -x;
    case Kind::absolute:
      return std::abs(x);
    case Kind::floor:
      return std::floor(x);
    case Kind::ceil:
      return std::ceil(x);
    case Kind::round:
      return std::nearbyint(x);
    case Kind::is_nan:
      return std::isnan(x) ? 1 : 0;
    case Kind::is_zero:
      return x == 0 ? 1 : 0;
    case Kind::is_not_zero:
      return x != 0 ? 1 : 0;
  }
  return x;
}

}  // namespace layerprof::engine
