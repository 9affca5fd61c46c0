#include "engine/cpu/routines.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <limits>
#include <utility>
#include <vector>

#include "engine/cpu/int8/routines.h"
#include "engine/cpu/routines/targets.h"
#include "engine/cpu/rows/routines.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/routines.cpp"
// clang-format off
#include <hwy/foreach_target.h>  // Includes this file again for each target.
#include <hwy/highway.h>
#include <hwy/contrib/math/math-inl.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace layerprof::engine::cpu::HWY_NAMESPACE {
namespace {

#include "engine/cpu/routines/vectors.h"
// These build on it, and the rest on all of them.
#include "engine/cpu/routines/exponential.h"
#include "engine/cpu/routines/finish.h"
#include "engine/cpu/routines/functions.h"

#include "engine/cpu/routines/deformable.h"
#include "engine/cpu/routines/depthwise.h"
#include "engine/cpu/routines/elementwise.h"
#include "engine/cpu/routines/multiply.h"
#include "engine/cpu/routines/pool.h"
#include "engine/cpu/routines/resample.h"
#include "engine/cpu/routines/winograd.h"

constexpr Routines routines = {
    .name = target_name,
    .lanes = lanes,
    .multiply = {tiles_of_width<1>(), tiles_of_width<2>(), tiles_of_width<3>(),
                 tiles_of_width<4>()},
    .winograd_input = {winograd_input<2>, winograd_input<4>, winograd_input<6>},
    .winograd_output = {winograd_output<2>, winograd_output<4>, winograd_output<6>},
    .depthwise = find_depthwise,
    .max_pool = pool<true>,
    .sum_pool = pool<false>,
    .blend_line = blend_line,
    .sample_window = sample_window,
    .sum_runs = sum_runs,
    .elementwise = elementwise,
    .activate = activate,
    .transpose = transpose,
    .weighted_sum = weighted_sum,
};

}  // namespace
}  // namespace layerprof::engine::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace layerprof::engine::cpu {
namespace {

std::vector<Routines> detect_routines() {
  std::vector<Routines> found;
#if HWY_ARCH_X86_64
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                        __builtin_cpu_supports("bmi2");
  const bool has_avx512 = __builtin_cpu_supports("avx512vl") &&
                          __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
  if (has_avx2 && has_avx512) found.push_back(N_AVX3::routines);
  if (has_avx2) found.push_back(N_AVX2::routines);
#endif
  found.push_back(HWY_STATIC_DISPATCH(routines));
  for (Routines& routines : found) {
    routines.int8 = &int8::routines_beside(routines.name);
    routines.rows = rows::routines_beside(routines.name).front();
  }
  return found;
}

}  // namespace

std::span<const Routines* const> supported_routines() {
  static const std::vector<Routines> found = detect_routines();
  static const std::vector<const Routines*> pointers = [] {
    std::vector<const Routines*> list;
    list.reserve(found.size());
    for (const Routines& routines : found) list.push_back(&routines);
    return list;
  }();
  return pointers;
}

}  // namespace layerprof::engine::cpu
#endif
