#include "tune/check_output.h"

#include <cmath>
#include <random>

namespace layerprof::tune {

bool is_right_output(const engine::cpu::Sample& sample, std::span<const float> actual,
                     std::span<const float> usual, double tolerance) {
  constexpr int64_t checked_outputs = 1024;
  const auto agrees = [&](int64_t index, double value) {
    return std::abs(actual[index] - static_cast<float>(value)) <= tolerance;
  };
  const int64_t count = std::ssize(actual);
  for (int64_t index = 0; index < count; ++index) {
    if (!agrees(index, usual[index])) return false;
  }
  std::minstd_rand generator(static_cast<uint32_t>(count));
  std::uniform_int_distribution<int64_t> anywhere(0, count - 1);
  for (int64_t check = 0; check < checked_outputs; ++check) {
    const int64_t index = check == 0 ? 0 : check == 1 ? count - 1 : anywhere(generator);
    if (!agrees(index, sample.expected(index))) return false;
  }
  return true;
}

}  // namespace layerprof::tune
