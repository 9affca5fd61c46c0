// The unit of all our GPU kernels: four values, usually adjacent channels, and how they are read
// and written. Everything under kernels/ but gemm.h and the .cu files compiles for the host too,
// where it is tested.
#pragma once

#include <cuda_fp16.h>

#include <cstdint>

#ifdef __CUDACC__
#define LAYERPROF_KERNEL_CODE __host__ __device__ __forceinline__
#define LAYERPROF_UNROLLED _Pragma("unroll")
#else
#define LAYERPROF_KERNEL_CODE inline
#define LAYERPROF_UNROLLED
#endif

namespace layerprof::engine::cuda {

inline constexpr int quad_size = 4;

struct alignas(16) Quad {
  float values[quad_size];

  LAYERPROF_KERNEL_CODE float& operator[](int lane) { return values[lane]; }
  LAYERPROF_KERNEL_CODE float operator[](int lane) const { return values[lane]; }

  // By value, so that a quad in memory is read in one access.
  LAYERPROF_KERNEL_CODE Quad& operator+=(Quad other) {
    LAYERPROF_UNROLLED
    for (int lane = 0; lane < quad_size; ++lane) values[lane] += other[lane];
    return *this;
  }
};

LAYERPROF_KERNEL_CODE Quad splat(float value) { return {{value, value, value, value}}; }

// It uses no branch. Multiplying by 0 instead would not remove a NaN.
LAYERPROF_KERNEL_CODE Quad chosen(bool is_wanted, Quad quad, float otherwise) {
  LAYERPROF_UNROLLED
  for (float& value : quad.values) value = is_wanted ? value : otherwise;
  return quad;
}

// Offsets into it are in elements, and fit 31 bits.
struct Tensor {
  void* data = nullptr;
  int step = 1;  // Between the values of a quad.
  bool is_half = false;
  // Whether each quad that a kernel asks for is whole, dense and aligned, and so one access.
  bool has_whole_quads = false;
};

// Three ways to access a tensor, with one interface. Only the first `count` values of a quad exist;
// the others read as 0, and are not written.

struct FloatQuads {
  float* data;

  LAYERPROF_KERNEL_CODE Quad load(int offset, int /*count*/) const {
    return *reinterpret_cast<const Quad*>(data + offset);
  }

  LAYERPROF_KERNEL_CODE void store(int offset, int /*count*/, const Quad& quad) const {
    *reinterpret_cast<Quad*>(data + offset) = quad;
  }
};

struct HalfQuads {
  __half* data;

  // As integers, which the compiler moves in one access where it would split a pair of __half2.
  struct alignas(8) Bits {
    uint32_t pairs[2];
  };

  LAYERPROF_KERNEL_CODE Quad load(int offset, int /*count*/) const {
    const Bits bits = *reinterpret_cast<const Bits*>(data + offset);
    Quad quad;
    LAYERPROF_UNROLLED
    for (int lane = 0; lane < quad_size; ++lane) {
      const auto half = static_cast<uint16_t>(bits.pairs[lane / 2] >> (16 * (lane % 2)));
      quad[lane] = __half2float(__ushort_as_half(half));
    }
    return quad;
  }

  LAYERPROF_KERNEL_CODE void store(int offset, int /*count*/, const Quad& quad) const {
    Bits bits;
    LAYERPROF_UNROLLED
    for (int pair = 0; pair < 2; ++pair) {
      const __half2_raw halves = __floats2half2_rn(quad[2 * pair], quad[2 * pair + 1]);
      bits.pairs[pair] = halves.x | uint32_t{halves.y} << 16;
    }
    *reinterpret_cast<Bits*>(data + offset) = bits;
  }
};

struct LooseValues {
  Tensor tensor;

  LAYERPROF_KERNEL_CODE Quad load(int offset, int count) const {
    Quad quad = splat(0);
    LAYERPROF_UNROLLED
    for (int lane = 0; lane < quad_size; ++lane) {
      if (lane >= count) continue;
      const int at = offset + lane * tensor.step;
      quad[lane] = tensor.is_half ? __half2float(static_cast<const __half*>(tensor.data)[at])
                                  : static_cast<const float*>(tensor.data)[at];
    }
    return quad;
  }

  LAYERPROF_KERNEL_CODE void store(int offset, int count, const Quad& quad) const {
    LAYERPROF_UNROLLED
    for (int lane = 0; lane < quad_size; ++lane) {
      if (lane >= count) continue;
      const int at = offset + lane * tensor.step;
      if (tensor.is_half) {
        static_cast<__half*>(tensor.data)[at] = __float2half_rn(quad[lane]);
      } else {
        static_cast<float*>(tensor.data)[at] = quad[lane];
      }
    }
  }
};

// Calls `body` with the accessor that suits the tensor, so that its loops need no branch for that.
template <typename Body>
LAYERPROF_KERNEL_CODE void access(const Tensor& tensor, const Body& body) {
  if (!tensor.has_whole_quads) {
    body(LooseValues{tensor});
  } else if (tensor.is_half) {
    body(HalfQuads{static_cast<__half*>(tensor.data)});
  } else {
    body(FloatQuads{static_cast<float*>(tensor.data)});
  }
}

LAYERPROF_KERNEL_CODE Quad load(const Tensor& tensor, int offset, int count) {
  Quad quad;
  access(tensor, [&](auto source) { quad = source.load(offset, count); });
  return quad;
}

LAYERPROF_KERNEL_CODE void store(const Tensor& tensor, int offset, int count, const Quad& quad) {
  access(tensor, [&](auto target) { target.store(offset, count, quad); });
}

}  // namespace layerprof::engine::cuda
