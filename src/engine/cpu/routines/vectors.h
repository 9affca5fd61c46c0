// What all the routines share, the integer ones too. Like the other files of this folder, it is a
// part of a routines.cpp, which includes it once for each instruction set.

namespace hn = hwy::HWY_NAMESPACE;

using Tag = hn::ScalableTag<float>;
using Vector = hn::Vec<Tag>;
constexpr Tag tag;
constexpr int64_t lanes = hn::MaxLanes(tag);
constexpr int64_t line_floats = 16;
constexpr int64_t registers = HWY_ARCH_X86 && HWY_TARGET > HWY_AVX3 ? 16 : 32;
constexpr std::string_view target_name = HWY_TARGET == HWY_AVX3        ? "avx512"
                                         : HWY_TARGET == HWY_AVX2      ? "avx2"
                                         : HWY_TARGET == HWY_SSE2      ? "sse2"
                                         : (HWY_TARGET & HWY_ALL_NEON) ? "neon"
                                                                       : "portable";

// Arrays of vectors live in registers only if every loop over them is unrolled.
#undef LAYERPROF_UNROLL
#define LAYERPROF_UNROLL _Pragma("GCC unroll 32")

HWY_INLINE Vector splat(float value) { return hn::Set(tag, value); }
HWY_INLINE Vector load(const float* from) { return hn::LoadU(tag, from); }
HWY_INLINE void store(Vector value, float* to) { hn::StoreU(value, tag, to); }

// Asks for the cache line `ahead` elements further on, which need not exist.
template <typename Element>
HWY_INLINE void fetch(const Element* from, int64_t ahead) {
  const uintptr_t address = reinterpret_cast<uintptr_t>(from) + ahead * sizeof(Element);
  // NOLINTNEXTLINE(performance-no-int-to-ptr): a pointer could not legally point there.
  __builtin_prefetch(reinterpret_cast<const void*>(address));
}

// Partial vectors are rare and need a lot of code, so these are not inlined.
HWY_NOINLINE Vector load_part(const float* from, int64_t count) {
  return hn::LoadN(tag, from, count);
}

HWY_NOINLINE void store_part(Vector value, float* to, int64_t count) {
  hn::StoreN(value, tag, to, count);
}

// It passes a NaN through. On x86 that depends on the order of the operands, and on Arm, Highway's
// Min and Max would drop it.
HWY_INLINE Vector clamp(Vector value, Vector low, Vector high) {
#if HWY_TARGET & HWY_ALL_NEON
  return Vector(vminq_f32(high.raw, vmaxq_f32(low.raw, value.raw)));
#else
  return hn::Min(high, hn::Max(low, value));
#endif
}
