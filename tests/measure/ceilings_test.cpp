#include "measure/ceilings.h"

#include <gtest/gtest.h>

#include <array>

#include "measure/peak_loops.h"

namespace layerprof::measure {
namespace {

TEST(Ceilings, MemoryIsMeasuredOnFarMoreThanTheLastCacheHolds) {
  constexpr int64_t last_cache_bytes = 40 << 20;
  Processor processor = detect_processor();
  processor.cache_bytes = {32 << 10, 1 << 20, last_cache_bytes};
  const Ceilings ceilings = measure_ceilings(processor, 1);
  ASSERT_EQ(ceilings.bandwidths.size(), 4U);
  EXPECT_EQ(ceilings.bandwidths[2].working_set_bytes, last_cache_bytes);
  EXPECT_EQ(ceilings.bandwidths[3].working_set_bytes, 8 * last_cache_bytes);
}

TEST(Ceilings, ReadingSideBySideCountsEachByteOnce) {
  alignas(256) static std::array<float, 1 << 20> data;
  const double bytes = read_floats_side_by_side(data, 3);
  EXPECT_LE(bytes, 3.0 * sizeof(data));
  EXPECT_GT(bytes, 0.99 * 3 * sizeof(data));
}

}  // namespace
}  // namespace layerprof::measure
