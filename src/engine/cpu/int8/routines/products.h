// The ways to add the product of two words to a sum. Each needs some registers of its own.

struct PairProduct {
  static constexpr int spare_registers = 1;

  static HWY_INLINE Words add(Words sum, Words input, Words weights) {
    return hn::Add(sum, multiply_pairs(input, weights));
  }
};

// Highway has the dot products only in targets that ask for much more of the processor, which
// leaves out Cascade Lake, Alder Lake and Graviton 2. So these instructions are spelled out.
#if HWY_ARCH_X86_64 && HWY_TARGET <= HWY_AVX2
constexpr int32_t quad_centre = 0;

struct SaturatingQuadProduct {
  static constexpr int spare_registers = 2;

  static HWY_INLINE Words add(Words sum, Words input, Words weights) {
    const hn::RebindToSigned<decltype(bytes)> signed_bytes;
    const Halves pairs = hn::SatWidenMulPairwiseAdd(halves, hn::BitCast(bytes, input),
                                                    hn::BitCast(signed_bytes, weights));
    return hn::Add(sum, hn::WidenMulPairwiseAdd(words, pairs, hn::Set(halves, 1)));
  }
};

#undef LAYERPROF_VNNI
#if HWY_TARGET == HWY_AVX2
#define LAYERPROF_VNNI(name) \
  asm("%{vex%} " name " %2, %1, %0" : "+x"(sum.raw) : "x"(input.raw), "x"(weights.raw))
#else
#define LAYERPROF_VNNI(name) \
  asm(name " %2, %1, %0" : "+v"(sum.raw) : "v"(input.raw), "v"(weights.raw))
#endif

struct PairDotProduct {
  static constexpr int spare_registers = 0;

  static HWY_INLINE Words add(Words sum, Words input, Words weights) {
    LAYERPROF_VNNI("vpdpwssd");
    return sum;
  }
};

struct QuadDotProduct {
  static constexpr int spare_registers = 0;

  static HWY_INLINE Words add(Words sum, Words input, Words weights) {
    LAYERPROF_VNNI("vpdpbusd");
    return sum;
  }
};
#elif HWY_ARCH_ARM_A64
constexpr int32_t quad_centre = 128;  // Arm's dot product wants both sides signed.

using PairDotProduct = PairProduct;

struct QuadDotProduct {
  static constexpr int spare_registers = 0;

  static HWY_INLINE Words add(Words sum, Words input, Words weights) {
    asm(".arch armv8.2-a+dotprod\n\tsdot %0.4s, %1.16b, %2.16b"
        : "+w"(sum.raw)
        : "w"(input.raw), "w"(weights.raw));
    return sum;
  }
};
#else
constexpr int32_t quad_centre = 0;
#endif

// Keeps the compiler from regrouping a tile's additions, which it does until registers run out.
HWY_INLINE void pin([[maybe_unused]] Words& sum) {
#if HWY_ARCH_X86_64
  asm volatile("" : "+v"(sum.raw));
#elif HWY_ARCH_ARM_A64
  asm volatile("" : "+w"(sum.raw));
#endif
}
