// Convolution as an implicit matrix product on tensor cores. CUTLASS gathers the input's windows
// and multiplies; we divide the work, and provide the epilogue.
#pragma once

// clang-format off: each header needs those before it.
#include <cutlass/epilogue/thread/linear_combination.h>
#include <cutlass/conv/kernel/default_conv2d_fprop.h>
#include <cutlass/conv/device/implicit_gemm_convolution.h>
// clang-format on

#include <type_traits>

#include "engine/cuda/kernels/gemm_operands.h"
#include "engine/cuda/kernels/tile.h"

namespace layerprof::engine::cuda {

// CUTLASS's own kernel for a tile, of which we run the main loop. Given floats, it rounds them to
// tf32 in registers; the hardware alone would truncate, and shrink every layer's results.
template <Tile Shape>
struct Cutlass {
  using Element = std::conditional_t<Shape.is_half, cutlass::half_t, float>;
  using Layout = cutlass::layout::TensorNHWC;
  static constexpr int depth = Shape.depth_bytes / sizeof(Element);
  static constexpr int alignment = Shape.has_few_channels ? quad_size : 16 / sizeof(Element);

  using Kernel = typename cutlass::conv::kernel::DefaultConv2dFprop<
      Element, Layout, Element, Layout, float, Layout, float, cutlass::arch::OpClassTensorOp,
      cutlass::arch::Sm80, cutlass::gemm::GemmShape<Shape.rows, Shape.columns, depth>,
      cutlass::gemm::GemmShape<Shape.warp_rows, Shape.warp_columns, depth>,
      cutlass::gemm::GemmShape<16, 8, 32 / sizeof(Element)>,
      cutlass::epilogue::thread::LinearCombination<float, quad_size, float, float>,
      cutlass::gemm::threadblock::GemmIdentityThreadblockSwizzle<>, Shape.stages,
      cutlass::arch::OpMultiplyAdd,
      Shape.has_few_channels ? cutlass::conv::IteratorAlgorithm::kFixedChannels
                             : cutlass::conv::IteratorAlgorithm::kOptimized,
      cutlass::conv::StrideSupport::kStrided, alignment, alignment>::Kernel;
  using Loop = typename Kernel::Mma;
};

// The grid is tiles, by groups, by splits of the depth.
template <Tile Shape>
struct GemmKernel {
  using Element = typename Cutlass<Shape>::Element;
  using Loop = typename Cutlass<Shape>::Loop;
  static constexpr int quads_across = Shape.warp_columns / column_group;
  static constexpr int quads_down = Shape.warp_rows / 8;

  GemmOperands operands;
  typename Loop::IteratorA::Params input_walk;
  typename Loop::IteratorB::Params weight_walk;
  cutlass::FastDivmod column_tiles;
  int steps;

  __device__ __forceinline__ void run(typename Loop::SharedStorage& shared) const {
    const cutlass::conv::Conv2dProblemSize& size = operands.size;
    const int thread = static_cast<int>(threadIdx.x);
    const int warp = cutlass::canonical_warp_idx_sync();
    const int lane = thread % 32;
    const int group = static_cast<int>(blockIdx.y);
    const int split = static_cast<int>(blockIdx.z);
    // Neighbouring blocks share their pixels, which are the larger operand.
    int column_tile = 0;
    const int top = column_tiles.divmod(column_tile, static_cast<int>(blockIdx.x)) * Shape.rows;
    const int left = column_tile * Shape.columns;
    const int first_depth = split * Cutlass<Shape>::depth;

    const auto* const input = static_cast<const Element*>(operands.input) + group * size.C;
    const auto* const weights =
        static_cast<const Element*>(operands.weights) + group * size.K * size.R * size.S * size.C;
    typename Loop::IteratorA inputs(input_walk, size, input, thread, {top, first_depth});
    typename Loop::IteratorB filters(weight_walk, size, weights, thread, {first_depth, left});

    constexpr int warps_down = Shape.rows / Shape.warp_rows;
    const int pixel = top + warp % warps_down * Shape.warp_rows + lane / 4;
    const int channel = left + warp / warps_down * Shape.warp_columns + lane % 4 * quad_size;
    const bool has_channels = channel < operands.group_outputs;
    const Block block{pixel + split * operands.split_pixels,
                      8,
                      group * operands.group_outputs + channel,
                      column_group,
                      operands.group_outputs - channel,
                      has_channels ? (group * size.K + channel) / quad_size : 0};

    typename Loop::FragmentC sums;
    Quad quads[quads_across][quads_down];
    LAYERPROF_UNROLLED
    for (int column = 0; column < quads_across; ++column) {
      const Quad bias = bias_of(operands.finish, block, column);
      LAYERPROF_UNROLLED
      for (Quad& quad : quads[column]) quad = bias;
    }
    for_each_sum(sums, quads, [](float& sum, float& value) { sum = value; });
    Loop(shared, thread, warp, lane)(steps, sums, inputs, filters, sums);
    for_each_sum(sums, quads, [](float& sum, float& value) { value = sum; });

    Finish finish = operands.finish;
    finish.pixels += split * operands.split_pixels;
    if (has_channels) finish_block(finish, block, quads);
  }

  // Each 16x8 product leaves a thread with two columns of two rows, eight apart, and `sums` holds
  // those products column by column. This pairs each with its place in the thread's block.
  template <typename Visit>
  __device__ __forceinline__ static void for_each_sum(typename Loop::FragmentC& sums,
                                                      Quad (&quads)[quads_across][quads_down],
                                                      const Visit& visit) {
    LAYERPROF_UNROLLED
    for (int index = 0; index < quads_across * quads_down * quad_size; ++index) {
      const int lane = index % quad_size;
      const int row = index / quad_size % quads_down;
      const int column = index / quad_size / quads_down;
      const int product = (2 * column + lane / 2) * (quads_down / 2) + row / 2;
      visit(sums[4 * product + row % 2 * 2 + lane % 2], quads[column][row][lane]);
    }
  }
};

}  // namespace layerprof::engine::cuda
