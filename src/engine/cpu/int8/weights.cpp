#include "engine/cpu/int8/weights.h"

#include <algorithm>
#include <numeric>

namespace layerprof::engine::cpu::int8 {
namespace {

bool has_dot_product(const Routines& routines) {
  return routines.multiply_quads[0][0] != nullptr && routines.set_aside == nullptr;
}

}  // namespace

Filter::Filter(const ConvShape& problem, const Weights& weights)
    : weights_(weights), taps_(problem.taps()), values_(problem.group_inputs() * taps_) {}

void Filter::read(int64_t channel) {
  channel_ = channel;
  const auto* source =
      static_cast<const uint8_t*>(weights_.data) + channel * weights_.output_stride;
  const int32_t flip = traits_of(weights_.type).shift();
  const int32_t zero = weights_.integer.zeros[channel] + flip;
  // A convolution's weights are one run; a matrix's may be a column.
  const int64_t run = weights_.input_stride == taps_ ? std::ssize(values_) : taps_;
  for (int64_t first = 0; first < std::ssize(values_); first += run) {
    std::transform(source, source + run, &values_[first],
                   [=](uint8_t byte) { return static_cast<int16_t>((byte ^ flip) - zero); });
    source += weights_.input_stride;
  }
}

int32_t Filter::start(int32_t centre) const {
  const int64_t total = std::accumulate(values_.begin(), values_.end(), int64_t{0});
  const IntegerTerms& terms = weights_.integer;
  return static_cast<int32_t>(terms.bias[channel_] + (centre - terms.input_zero) * total);
}

double product_cycles(const ConvShape& problem, const Choice& choice, int64_t rows, int64_t depth,
                      double cycles, int64_t lanes) {
  constexpr double call_cycles = 40;
  const auto tiles = static_cast<double>(divide_up(rows, choice.tile_rows));
  const double height = static_cast<double>(rows) / tiles;
  const int64_t vectors = divide_up(problem.group_outputs(), lanes);
  const auto panels = static_cast<double>(divide_up(vectors, choice.tile_vectors));
  const double width = static_cast<double>(vectors) / panels;
  const double word = std::max(height * width * cycles, (height + width + 1) / 2) + 0.25;
  return static_cast<double>(problem.groups) * panels *
         (call_cycles + tiles * (static_cast<double>(depth) * word + height * width + 6));
}

double pair_cycles(const Routines& routines) {
  const bool is_arm = routines.name.starts_with("neon");  // It takes four instructions there.
  return is_arm ? 2 : has_dot_product(routines) ? 0.5 : 0.75;
}

double quad_cycles(const Routines& routines) { return has_dot_product(routines) ? 0.5 : 1.05; }

}  // namespace layerprof::engine::cpu::int8
