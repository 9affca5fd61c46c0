#include "measure/peak_loops.h"

#include <algorithm>

// Arrays of vectors cannot be made of scalable ones, and newer AVX-512 adds nothing used here.
#define HWY_DISABLED_TARGETS \
  (HWY_ALL_SVE | HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_ZEN4 | HWY_AVX3_SPR | HWY_AVX10_2)

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "measure/peak_loops.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace layerprof::measure::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// Enough independent sums to fill two pipelines of five stages, and few enough for 16 registers.
constexpr int chains = 12;

// Makes the compiler forget what a register holds, so that it can neither hoist nor drop work.
template <typename Vector>
HWY_INLINE void conceal(Vector& vector) {
#if HWY_ARCH_X86 && HWY_TARGET < HWY_EMU128
  asm volatile("" : "+v"(vector.raw));
#elif HWY_ARCH_ARM_A64 && HWY_TARGET < HWY_EMU128
  asm volatile("" : "+w"(vector.raw));
#else
  asm volatile("" : "+m"(vector));
#endif
}

// Applies `step` to each chain's sum, `repeats` times, and returns the number of steps.
template <typename Vector, typename Step>
HWY_INLINE double run_chains(Vector zero, int64_t repeats, const Step& step) {
  Vector sums[chains];
#pragma GCC unroll 12
  for (Vector& sum : sums) sum = zero;
  for (int64_t repeat = 0; repeat < repeats; ++repeat) {
#pragma GCC unroll 12
    for (Vector& sum : sums) {
      sum = step(sum);
      conceal(sum);
    }
  }
  return static_cast<double>(repeats) * chains;
}

double floats(int64_t repeats) {
  const hn::ScalableTag<float> tag;
  auto factor = hn::Set(tag, 0.5F);
  const double steps = run_chains(hn::Zero(tag), repeats, [&](auto sum) HWY_ATTR {
    conceal(factor);
    return hn::MulAdd(factor, factor, sum);
  });
  return 2 * steps * static_cast<double>(hn::Lanes(tag));
}

template <bool in_pairs>
double bytes(int64_t repeats) {
#if HWY_TARGET == HWY_SCALAR
  return floats(repeats);
#else
  const hn::ScalableTag<int32_t> sum_tag;
  const hn::ScalableTag<int16_t> pair_tag;
  auto activations = hn::Set(hn::ScalableTag<uint8_t>(), 3);
  const auto weights = hn::Set(hn::ScalableTag<int8_t>(), -3);
  const auto ones = hn::Set(pair_tag, 1);
  const double steps = run_chains(hn::Zero(sum_tag), repeats, [&](auto sum) HWY_ATTR {
    conceal(activations);
    if constexpr (in_pairs) {
      const auto pairs = hn::SatWidenMulPairwiseAdd(pair_tag, activations, weights);
      return hn::Add(sum, hn::WidenMulPairwiseAdd(sum_tag, pairs, ones));
    } else {
      return hn::SumOfMulQuadAccumulate(sum_tag, activations, weights, sum);
    }
  });
  return 2 * 4 * steps * static_cast<double>(hn::Lanes(sum_tag));
#endif
}

double bytes_in_pairs(int64_t repeats) { return bytes<true>(repeats); }
double bytes_in_fours(int64_t repeats) { return bytes<false>(repeats); }

template <bool writes>
double stream(float* data, size_t count, int64_t repeats) {
  const hn::ScalableTag<float> tag;
  constexpr size_t unrolled = 8;
  const size_t lanes = hn::Lanes(tag);
  const size_t used = count - count % (unrolled * lanes);
  for (int64_t repeat = 0; repeat < repeats; ++repeat) {
    for (float* block = data; block < data + used; block += unrolled * lanes) {
#pragma GCC unroll 8
      for (size_t index = 0; index < unrolled; ++index) {
        auto values = hn::Load(tag, block + index * lanes);
        conceal(values);
        if constexpr (writes) hn::Store(values, tag, block + index * lanes);
      }
    }
  }
  return (writes ? 2 : 1) * static_cast<double>(repeats) * static_cast<double>(used) *
         sizeof(float);
}

double reads(float* data, size_t count, int64_t repeats) {
  return stream<false>(data, count, repeats);
}

double updates(float* data, size_t count, int64_t repeats) {
  return stream<true>(data, count, repeats);
}

double reads_side_by_side(const float* data, size_t count, int64_t repeats) {
  const hn::ScalableTag<float> tag;
  constexpr size_t streams = 8;
  const size_t lanes = hn::Lanes(tag);
  // Streams that are a power of two apart would compete for the same sets of the cache.
  constexpr size_t stagger = 272;
  const size_t part = count / streams;
  const size_t length = (part - std::min(stagger, part / 2)) / lanes * lanes;
  for (int64_t repeat = 0; repeat < repeats; ++repeat) {
    for (size_t offset = 0; offset < length; offset += lanes) {
#pragma GCC unroll 8
      for (size_t index = 0; index < streams; ++index) {
        auto values = hn::Load(tag, data + index * length + offset);
        conceal(values);
      }
    }
  }
  return static_cast<double>(repeats) * static_cast<double>(streams * length * sizeof(float));
}

int64_t target() { return HWY_TARGET; }

}  // namespace layerprof::measure::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace layerprof::measure {

HWY_EXPORT(floats);
HWY_EXPORT(bytes_in_pairs);
HWY_EXPORT(bytes_in_fours);
HWY_EXPORT(reads);
HWY_EXPORT(updates);
HWY_EXPORT(reads_side_by_side);
HWY_EXPORT(target);

std::string_view instruction_set() { return hwy::TargetName(HWY_DYNAMIC_DISPATCH(target)()); }

double multiply_add_floats(int64_t repeats) { return HWY_DYNAMIC_DISPATCH(floats)(repeats); }

double multiply_add_bytes_in_pairs(int64_t repeats) {
  return HWY_DYNAMIC_DISPATCH(bytes_in_pairs)(repeats);
}

double multiply_add_bytes_in_fours(int64_t repeats) {
  return HWY_DYNAMIC_DISPATCH(bytes_in_fours)(repeats);
}

double read_floats(std::span<float> data, int64_t repeats) {
  return HWY_DYNAMIC_DISPATCH(reads)(data.data(), data.size(), repeats);
}

double read_floats_side_by_side(std::span<float> data, int64_t repeats) {
  return HWY_DYNAMIC_DISPATCH(reads_side_by_side)(data.data(), data.size(), repeats);
}

double update_floats(std::span<float> data, int64_t repeats) {
  return HWY_DYNAMIC_DISPATCH(updates)(data.data(), data.size(), repeats);
}

}  // namespace layerprof::measure
#endif
