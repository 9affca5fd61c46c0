#include "engine/cpu/rows/routines.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

#include "engine/cpu/routines/targets.h"
#include "engine/cpu/rows/winograd_matrices.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/rows/routines.cpp"
// clang-format off
#include <hwy/foreach_target.h>  // Includes this file again for each target.
#include <hwy/highway.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace layerprof::engine::cpu::rows::HWY_NAMESPACE {
namespace {

// clang-format off
#include "engine/cpu/routines/vectors.h"
#include "engine/cpu/routines/exponential.h"
#include "engine/cpu/int8/routines/vectors.h"
#include "engine/cpu/int8/routines/products.h"
#include "engine/cpu/rows/routines/tiles.h"
// The rest build on them.
#include "engine/cpu/rows/routines/blocks.h"
#include "engine/cpu/rows/routines/quantise.h"
#include "engine/cpu/rows/routines/softmax.h"
#include "engine/cpu/rows/routines/statistics.h"
#include "engine/cpu/rows/routines/winograd.h"
// clang-format on

constexpr Routines routines = {
    .name = target_name,
    .panel_vectors = panel_vectors,
    .floats = {float_tiles<1>(), float_tiles<2>(), float_tiles<3>(), float_tiles<4>()},
    .pairs = panel_tiles<IntegerTerms<PairProduct>>(),
    .bytes = panel_tiles<WidenedBytes>(),
    .bytes_in_word = 2,
#if HWY_ARCH_X86_64 && HWY_TARGET <= HWY_AVX2
    // Their products need two more registers.
    .small_bytes = panel_tiles<IntegerTerms<SaturatingQuadProduct>, panel_rows - 1>(),
#endif
    .blocks = {block_tiles<PairedBlocks<4>>(), block_tiles<PairedBlocks<8>>()},
    .short_weights = decoding_tiles<ShortWeights>(),
    .block_weights = {decoding_tiles<BlockWeights<4>>(), decoding_tiles<BlockWeights<8>>()},
    .expand_short_weights = expand<ShortWeights>,
    .expand_block_weights = {expand<BlockWeights<4>>, expand<BlockWeights<8>>},
    .quantise_blocks = quantise_blocks,
    .quantise_bytes = {quantise_bytes<int16_t>, quantise_bytes<uint8_t>},
    .quantise_shorts = quantise_shorts,
    .round_to_bfloats = round_to_bfloats,
    .measure_row = measure_row,
    .find_range = find_range,
    .correct_sums = correct_sums,
    .scale_sums = scale_sums,
    .winograd_input = {winograd_input<2>, winograd_input<3>, winograd_input<4>, winograd_input<5>},
    .winograd_output = {winograd_output<2>, winograd_output<3>, winograd_output<4>,
                        winograd_output<5>},
    .weigh_keys = weigh_keys,
    .score_keys = score_keys,
    .exponentiate = exponentiate,
    .find_unmasked = find_unmasked,
    .normalise = normalise,
    .column_moments = column_moments,
};

#if HWY_ARCH_X86_64 && HWY_TARGET <= HWY_AVX2
constexpr Routines add_dot_products(Routines with) {
  with.name = HWY_TARGET == HWY_AVX2 ? "avxvnni" : "avx512vnni";
  with.pairs = panel_tiles<IntegerTerms<PairDotProduct>>();
  with.bytes = panel_tiles<IntegerTerms<QuadDotProduct>>();
  with.bytes_in_word = 4;
  with.small_bytes = {};
  with.blocks = {block_tiles<DotBlocks<4>>(), block_tiles<DotBlocks<8>>()};
  return with;
}

constexpr Routines dot_routines = add_dot_products(routines);
#endif

#if HWY_ARCH_X86_64 && HWY_TARGET == HWY_AVX3
constexpr Routines add_bfloats(Routines with) {
  with.bfloat_pairs = panel_tiles<BfloatTerms>();
  return with;
}

constexpr Routines bfloat_routines = add_bfloats(dot_routines);
#endif

}  // namespace
}  // namespace layerprof::engine::cpu::rows::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace layerprof::engine::cpu::rows {

std::vector<const Routines*> routines_beside([[maybe_unused]] std::string_view name) {
#if HWY_ARCH_X86_64
  if (name == N_AVX3::target_name) {
    if (!__builtin_cpu_supports("avx512vnni")) return {&N_AVX3::routines};
    const bool has_bfloats = __builtin_cpu_supports("avx512bf16");
    return {has_bfloats ? &N_AVX3::bfloat_routines : &N_AVX3::dot_routines, &N_AVX3::routines};
  }
  if (name == N_AVX2::target_name) {
    if (!__builtin_cpu_supports("avxvnni")) return {&N_AVX2::routines};
    return {&N_AVX2::dot_routines, &N_AVX2::routines};
  }
#endif
  return {&HWY_STATIC_DISPATCH(routines)};
}

}  // namespace layerprof::engine::cpu::rows
#endif
