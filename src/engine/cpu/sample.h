// Made-up operands for one problem, on which the tuner times and checks its kernels.
#pragma once

#include <cstdint>
#include <random>
#include <utility>

#include "engine/cpu/kernel.h"
#include "engine/cpu/memory.h"

namespace layerprof::engine::cpu {

class Sample {
 public:
  enum class Use {
    timing,    // As inside a model: with an activation, and perhaps a quantised output.
    checking,  // The output is the floats that expected() gives.
  };

  Sample(Memory input, int64_t output_count, double tolerance)
      : input_(std::move(input)), output_count_(output_count), tolerance_(tolerance) {}
  virtual ~Sample() = default;

  const Memory& input() const { return input_; }
  int64_t output_count() const { return output_count_; }
  // The largest absolute error that a correct kernel may make.
  double tolerance() const { return tolerance_; }

  // The right value of one output. It may be slow, since only some outputs are checked so.
  virtual double expected(int64_t index) const = 0;
  virtual Weights weights() const { return {}; }
  // All but the input, the packed weights and the output.
  virtual Operands other_operands(Use /*use*/) const { return {}; }

 private:
  Memory input_;
  int64_t output_count_;
  double tolerance_;
};

// The values repeat, which saves time. Their period is a prime, so it lines up with no shape.
template <typename Element, typename Draw>
Memory random_values(int64_t count, uint32_t seed, Draw draw) {
  constexpr int64_t period = 65521;
  Memory memory(count * int64_t{sizeof(Element)} + buffer_slack_bytes);
  auto* const values = reinterpret_cast<Element*>(memory.bytes());
  std::minstd_rand generator(seed);
  for (int64_t index = 0; index < count; ++index) {
    values[index] = index < period ? draw(generator) : values[index - period];
  }
  return memory;
}

// Uniform in [-1, 1).
inline Memory random_floats(int64_t count, uint32_t seed) {
  return random_values<float>(count, seed, std::uniform_real_distribution<float>(-1, 1));
}

}  // namespace layerprof::engine::cpu
