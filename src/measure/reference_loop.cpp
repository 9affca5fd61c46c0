// The loop is the innermost one of a matrix product, on data in the first-level cache. Saved
// profiles hold its speed and are compared with new ones, so it must never change.
#include "measure/reference_loop.h"

#include "measure/trial.h"

// The layer clock runs this inside Python, where Highway's library cannot be counted on. So only
// its headers are used, and choose_product() picks the instruction set.
#define HWY_IS_DEBUG_BUILD 0
#include <hwy/detect_compiler_arch.h>
#if HWY_ARCH_X86_64
#define HWY_DISABLED_TARGETS ~(HWY_AVX3 | HWY_AVX2 | HWY_SSE2)
#else
#define HWY_COMPILE_ONLY_STATIC
#define HWY_DISABLED_TARGETS HWY_ALL_SVE
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "measure/reference_loop.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace layerprof::measure::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// Takes some tens of microseconds, and returns its FLOPs.
double reference_product(int /*thread*/) {
  constexpr size_t rows = 4;
  constexpr size_t columns = 3;  // In vectors.
  constexpr size_t depth = 64;
  constexpr int repeats = 200;
  constexpr hn::ScalableTag<float> tag;
  constexpr size_t lanes = hn::MaxLanes(tag);

  HWY_ALIGN float left[depth][rows] = {};
  HWY_ALIGN float right[depth][columns][lanes] = {};
  HWY_ALIGN float product[rows][columns][lanes];
  hn::Vec<hn::ScalableTag<float>> sums[rows][columns];
  for (auto& row : sums) {
    for (auto& sum : row) sum = hn::Zero(tag);
  }
  for (int repeat = 0; repeat < repeats; ++repeat) {
    // The compiler must forget the values, or it would skip the work.
    asm volatile("" : : "r"(left), "r"(right) : "memory");
    for (size_t inner = 0; inner < depth; ++inner) {
#pragma GCC unroll 4
      for (size_t row = 0; row < rows; ++row) {
#pragma GCC unroll 3
        for (size_t column = 0; column < columns; ++column) {
          sums[row][column] = hn::MulAdd(hn::Set(tag, left[inner][row]),
                                         hn::Load(tag, right[inner][column]), sums[row][column]);
        }
      }
    }
  }
  for (size_t row = 0; row < rows; ++row) {
    for (size_t column = 0; column < columns; ++column) {
      hn::Store(sums[row][column], tag, product[row][column]);
    }
  }
  asm volatile("" : : "r"(product) : "memory");
  return 2.0 * repeats * depth * rows * columns * lanes;
}

}  // namespace layerprof::measure::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace layerprof::measure {
namespace {

// The widest vectors, as a runtime's own kernels use.
Step choose_product() {
#if HWY_ARCH_X86_64
  if (__builtin_cpu_supports("avx512vl")) return N_AVX3::reference_product;
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    return N_AVX2::reference_product;
  }
#endif
  return HWY_STATIC_DISPATCH(reference_product);
}

}  // namespace

ReferenceLoop make_reference_loop(int threads) {
  return [runner = TrialRunner(threads), product = choose_product()](Nanoseconds duration) {
    return runner.run(product, duration).rate / runner.threads();
  };
}

}  // namespace layerprof::measure
#endif
