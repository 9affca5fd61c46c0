#include "engine/formula.h"

#include <algorithm>
#include <cmath>

namespace layerprof::engine {

double evaluate(Elementwise::Kind kind, const std::array<double, 3>& operands) {
  using Kind = Elementwise::Kind;
  const auto [a, b, c] = operands;
  switch (kind) {
    case Kind::identity:
      break;
    case Kind::add:
      return a + b;
    case Kind::subtract:
      return a - b;
    case Kind::multiply:
      return a * b;
    case Kind::divide:
      return a / b;
    case Kind::prelu:
      return a < 0 ? a * b : a;
    case Kind::multiply_add:
      return a * b + c;
    case Kind::power:
      return std::pow(a, b);
    case Kind::minimum:
      return std::isunordered(a, b) ? a + b : std::min(a, b);
    case Kind::maximum:
      return std::isunordered(a, b) ? a + b : std::max(a, b);
    case Kind::equal:
      return a == b ? 1 : 0;
    case Kind::less:
      return a < b ? 1 : 0;
    case Kind::less_or_equal:
      return a <= b ? 1 : 0;
    case Kind::select:
      return a != 0 ? b : c;
  }
  return a;
}

}  // namespace layerprof::engine
