// The innermost loops, compiled once for each instruction set. All else in the CPU back end is
// ordinary C++ that cuts a problem into pieces for them. They never allocate, and never write
// outside what they are asked for; those that say so read up to a vector past their input.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

#include "engine/activation.h"
#include "engine/program.h"

namespace layerprof::engine::cpu {

namespace int8 {
struct Routines;
}

namespace rows {
struct Routines;
}

// What happens to a sum, while it is still in a register, on its way to memory.
struct Finish {
  const float* bias = nullptr;      // For each channel, if not null; read in whole vectors.
  const float* residual = nullptr;  // Laid out like the output, if not null.
  bool clamps = false;
  float low = 0;
  float high = 0;
};

// Rows of a matrix times one panel of weights. A row is given as pointers to its segments, so that
// a convolution's windows need not be copied.
struct PanelProduct {
  const float* const* sources;  // [row][segment]
  int64_t source_offset;        // Added to each of them.
  const float* zeros;           // A segment is skipped if all of a tile's rows point here.
  int64_t segments;
  int64_t depth;         // The length of one segment.
  const float* weights;  // [segment][depth][whole vectors]
  float* output;
  int64_t output_stride;
  int64_t columns;  // Only the last vector may be partly used.
  Finish finish;
  // Fetched ahead, `prefetch_step` bytes further with each row of weights that a tile uses.
  uintptr_t prefetch;
  int64_t prefetch_step;
};

// Computes `tiles` register tiles, one below the other, and moves `product` on past them.
using MultiplyTiles = void (*)(PanelProduct& product, int64_t tiles);
inline constexpr int64_t most_tile_rows = 8;
inline constexpr int64_t most_tile_vectors = 4;

// Indexed by [vectors - 1][rows - 1]. Null where the tile does not fit the registers.
template <typename Routine>
using TileTable = std::array<std::array<Routine, most_tile_rows>, most_tile_vectors>;

// F(4,3) interpolates at plus and minus these. They are exact in binary, and give several times
// less rounding error than the customary 1 and 2.
inline constexpr std::array<float, 2> winograd4_points = {0.625F, 1.5F};

// Transforms one tile of an image into Winograd's domain. Reads whole vectors.
struct WinogradInput {
  const float* image;
  int64_t origin;  // The index of the tile's first pixel, which may lie in the padding.
  int64_t row_step;
  int64_t column_step;
  uint32_t row_mask;  // A bit for each row that is inside the image.
  uint32_t column_mask;
  int64_t channels;
  float* planes;  // Written in whole vectors.
  int64_t plane_stride;
};

// Transforms one tile back from Winograd's domain.
struct WinogradOutput {
  const float* planes;
  int64_t plane_stride;
  float* output;
  int64_t row_step;
  int64_t column_step;
  int64_t rows;  // Only those inside the image.
  int64_t columns;
  int64_t channels;
  Finish finish;
};

// Adjacent outputs of one row of a depthwise convolution. Reads whole vectors.
struct DepthwiseRun {
  const float* image;
  int64_t origin;  // The index where the first window's first row inside the image starts.
  int64_t row_step;
  int64_t kernel_rows;  // Only those inside the image.
  const WindowAxis* x;
  int64_t first_column;   // Where the first window starts; negative in the padding.
  const float* weights;   // [vector of channels][row][column][lane], from the first row inside.
  int64_t weight_stride;  // From one vector of channels to the next.
  int64_t channels;
  float* output;
  int64_t outputs;
  Finish finish;
};
using Depthwise = void (*)(const DepthwiseRun& run);

// The maximum or the scaled sum of a window's pixels. Reads whole vectors.
template <typename Element>
struct PoolWindowOf {
  const Element* input;
  int64_t rows;
  int64_t row_step;
  int64_t columns;
  int64_t column_step;
  int64_t channels;
  float scale;
  Element* output;
};
using PoolWindow = PoolWindowOf<float>;

// The window of one output pixel of a deformable convolution, sampled bilinearly. A sample is one
// tap of one offset group. Reads and writes whole vectors.
struct DeformedWindow {
  const float* image;
  int64_t height;
  int64_t width;
  int64_t channels;
  int64_t taps;
  int64_t offset_groups;
  float top;  // Where the window would start.
  float left;
  const float* tap_rows;  // For each sample, its tap's place in the window.
  const float* tap_columns;
  const float* offsets;
  const float* mask;   // Or null.
  std::byte* corners;  // Scratch memory: `corner_bytes` for each sample, in whole vectors.
  float* output;       // [tap][channel]
};
inline constexpr int64_t corner_bytes = 32;

// One line of a resampled image, from the two lines of the input around it. Reads whole vectors.
struct BlendLine {
  const float* upper;
  const float* lower;
  float lower_weight;
  std::span<const Resample::Tap> columns;
  int64_t channels;
  float* output;
};

// A block of rows, whose columns are adjacent or, if `repeats`, all the same element.
struct Operand {
  const float* data = nullptr;
  int64_t row_stride = 0;
  bool repeats = false;
};

struct Block {
  float* data;
  int64_t row_stride;
  int64_t rows;
  int64_t columns;
};

struct Routines {
  std::string_view name;
  int64_t lanes;

  TileTable<MultiplyTiles> multiply;
  // For output tiles of side 2, 4 and 6.
  std::array<void (*)(const WinogradInput&), 3> winograd_input;
  std::array<void (*)(const WinogradOutput&), 3> winograd_output;
  // For runs of at most `outputs`, which is 7 or 8.
  Depthwise (*depthwise)(const WindowAxis& x, int64_t outputs);
  void (*max_pool)(const PoolWindow&);
  void (*sum_pool)(const PoolWindow&);
  void (*blend_line)(const BlendLine&);
  void (*sample_window)(const DeformedWindow&);
  // Each output is the sum of `count` adjacent inputs.
  void (*sum_runs)(const float* input, int64_t count, std::span<float> output);
  void (*elementwise)(Elementwise::Kind, const std::array<Operand, 3>&, const Block& output);
  // The input may be the output. Its columns are channels, from `first_channel`.
  void (*activate)(const Activation&, int64_t first_channel, const Operand&, const Block& output);
  void (*transpose)(const float* input, int64_t input_stride, const Block& output);
  void (*weighted_sum)(std::span<const float* const> inputs, const float* weights, float* output,
                       int64_t count);

  const int8::Routines* int8 = nullptr;
  const rows::Routines* rows = nullptr;
};

// Those that this processor can run, the fastest first.
std::span<const Routines* const> supported_routines();

}  // namespace layerprof::engine::cpu
