#include "engine/view.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>

#include "engine/cpu/loops.h"
#include "engine/support.h"

namespace layerprof::engine {
namespace {

using test::Random;

// Where each element lies, in row-major order of its index.
std::vector<int64_t> addresses(const View& view) {
  std::vector<int64_t> found;
  for (int64_t index = 0; index < count_elements(view.shape); ++index) {
    int64_t address = view.offset;
    int64_t rest = index;
    for (size_t axis = view.shape.size(); axis-- > 0; rest /= view.shape[axis]) {
      address += rest % view.shape[axis] * view.strides[axis];
    }
    found.push_back(address);
  }
  return found;
}

View random_layout(Random& random, const Shape& shape) {
  AxisOrder order = row_major(shape.size());
  for (int64_t axis = 1; axis < std::ssize(order); ++axis) {
    if (random.one_in(2)) std::swap(order[axis], order[random.between(0, axis)]);
  }
  return {0, 0, shape, dense_strides(shape, order)};
}

Shape random_factors(Random& random, int64_t count) {
  Shape shape(random.between(1, 5), 1);
  for (int64_t prime = 2; count > 1; ++prime) {
    for (; count % prime == 0; count /= prime)
      shape[random.between(0, std::ssize(shape) - 1)] *= prime;
  }
  return shape;
}

TEST(View, AReshapeKeepsEveryElementInPlaceOrIsRefused) {
  int kept = 0;
  Random random(1);
  for (int trial = 0; trial < 2000; ++trial) {
    const int64_t count = random.pick({1, 12, 36, 60, 64});
    const View view = random_layout(random, random_factors(random, count));
    const std::optional<View> result = reshaped(view, random_factors(random, count));
    ASSERT_TRUE(result || !is_dense(view, row_major(view.shape.size())));
    if (!result) continue;
    ASSERT_EQ(addresses(*result), addresses(view));
    ++kept;
  }
  EXPECT_GT(kept, 1000);
  EXPECT_LT(kept, 2000);
}

TEST(View, ACopyBetweenAnyTwoLayoutsMovesEveryElement) {
  Random random(2);
  for (const cpu::Routines* const routines : cpu::supported_routines()) {
    for (int trial = 0; trial < 150; ++trial) {
      const int64_t count = random.pick({1, 30, 7 * 9 * 5, 2 * 3 * 17 * 67, 4 * 9 * 5 * 7 * 31});
      const Shape shape = random_factors(random, count);
      const View from = random_layout(random, shape);
      const View to = random_layout(random, shape);
      std::vector<float> source(count);
      std::iota(source.begin(), source.end(), 0.0F);
      std::vector<float> target(count, -1);
      cpu::StridedCopy(from, to).run(*routines, source.data(), target.data(),
                                     {test::fresh_threads(), 2});
      std::vector<int64_t> arrived = addresses(to);
      for (int64_t& address : arrived) address = static_cast<int64_t>(target[address]);
      ASSERT_EQ(arrived, addresses(from)) << graph::format_shape(shape);
    }
  }
}

}  // namespace
}  // namespace layerprof::engine
