// What the integer kernels share for packing weights and for estimating their time.
#pragma once

#include <vector>

#include "engine/cpu/int8/routines.h"
#include "engine/cpu/panels.h"

namespace layerprof::engine::cpu::int8 {

// One output channel's weights, minus their zero point, as [input channel][tap].
class Filter {
 public:
  Filter(const ConvShape& problem, const Weights& weights);

  void read(int64_t channel);

  int16_t at(int64_t input, int64_t tap) const { return values_[input * taps_ + tap]; }

  // What the channel's sum starts from, in a kernel that subtracts `centre` from its inputs instead
  // of their zero point.
  int32_t start(int32_t centre) const;

 private:
  const Weights& weights_;
  int64_t taps_;
  int64_t channel_ = 0;
  std::vector<int16_t> values_;
};

// Packed weights begin with the sums' starts, one for each of `width` columns.
inline int64_t start_words(int64_t width) { return round_up(width, cache_line_bytes / word_bytes); }

// The words that hold `count` values, `per_word` in each, as the depth of a product.
inline int64_t depth_in_words(int64_t count, int64_t per_word) {
  return round_up(divide_up(count, per_word), depth_unit);
}

// Sets value `index` of one column of a panel that is `width` columns wide.
template <typename Value>
void place_weight(Word* column, int64_t width, size_t index, int32_t value) {
  constexpr size_t per_word = sizeof(Word) / sizeof(Value);
  reinterpret_cast<Value*>(column + index / per_word * width)[index % per_word] =
      static_cast<Value>(value);
}

// Results are written a cache line at a time, which takes this many panels.
inline int64_t panels_per_line(const Choice& choice, int64_t lanes) {
  return divide_up(cache_line_bytes, choice.tile_vectors * lanes);
}

// The cycles to multiply `rows` of `depth` words by all the panels. One product of two vectors
// takes `cycles`.
double product_cycles(const ConvShape& problem, const Choice& choice, int64_t rows, int64_t depth,
                      double cycles, int64_t lanes);

// Rough cycles for the product of two vectors of words.
double pair_cycles(const Routines& routines);
double quad_cycles(const Routines& routines);

}  // namespace layerprof::engine::cpu::int8
