#include "engine/cpu/int8/routines.h"

#include <algorithm>
#include <cstring>

#ifdef __aarch64__
#include <sys/auxv.h>
#endif

#include "engine/cpu/routines/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/int8/routines.cpp"
// clang-format off
#include <hwy/foreach_target.h>  // Includes this file again for each target.
#include <hwy/highway.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace layerprof::engine::cpu::int8::HWY_NAMESPACE {
namespace {

// clang-format off
#include "engine/cpu/routines/vectors.h"
#include "engine/cpu/int8/routines/vectors.h"
#include "engine/cpu/int8/routines/products.h"
// The rest build on them.
#include "engine/cpu/int8/routines/lookup.h"
#include "engine/cpu/int8/routines/multiply.h"
#include "engine/cpu/int8/routines/rounding.h"
#include "engine/cpu/int8/routines/windows.h"
#include "engine/cpu/int8/routines/winograd.h"
// clang-format on

constexpr Routines make_routines() {
  Routines routines = {
      .name = target_name,
      .multiply_pairs = tiles_of<PairProduct>(),
      .gather_pairs = gather_pairs,
      .gather_quads = gather_quads,
      .winograd_input = {winograd_input<2>, winograd_input<4>},
      .winograd_output = {winograd_output<2>, winograd_output<4>},
      .depthwise = depthwise,
      .requantise = requantise,
      .max_pool = max_pool,
      .sum_pool = sum_pool,
      .look_up = look_up,
      .add = add,
      .quantise = quantise,
      .dequantise = dequantise,
  };
#if HWY_ARCH_X86_64 && HWY_TARGET <= HWY_AVX2
  routines.multiply_quads = tiles_of<SaturatingQuadProduct>();
  routines.set_aside = set_aside;
  routines.add_set_aside = add_set_aside;
  routines.widen_panel = widen_panel;
#endif
  return routines;
}

constexpr Routines routines = make_routines();

#if (HWY_ARCH_X86_64 && HWY_TARGET <= HWY_AVX2) || HWY_ARCH_ARM_A64
constexpr Routines add_dot_products(Routines with) {
  with.name = HWY_ARCH_ARM_A64 ? "neondot" : HWY_TARGET == HWY_AVX2 ? "avxvnni" : "avx512vnni";
  with.multiply_pairs = tiles_of<PairDotProduct>();
  with.multiply_quads = tiles_of<QuadDotProduct>();
  with.quad_centre = quad_centre;
  with.set_aside = nullptr;
  with.add_set_aside = nullptr;
  with.widen_panel = nullptr;
  return with;
}

constexpr Routines dot_routines = add_dot_products(routines);
#endif

}  // namespace
}  // namespace layerprof::engine::cpu::int8::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace layerprof::engine::cpu::int8 {

const Routines& routines_beside([[maybe_unused]] std::string_view name) {
#if HWY_ARCH_X86_64
  if (name == N_AVX3::target_name) {
    return __builtin_cpu_supports("avx512vnni") ? N_AVX3::dot_routines : N_AVX3::routines;
  }
  if (name == N_AVX2::target_name) {
    return __builtin_cpu_supports("avxvnni") ? N_AVX2::dot_routines : N_AVX2::routines;
  }
#elif HWY_ARCH_ARM_A64
  if ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0) return HWY_STATIC_DISPATCH(dot_routines);
#endif
  return HWY_STATIC_DISPATCH(routines);
}

}  // namespace layerprof::engine::cpu::int8
#endif
