// The parameters of a tensor-core kernel. CMakeLists.txt lists those that are built.
#pragma once

namespace layerprof::engine::cuda {

// A convolution is a product of matrices: its rows are output pixels, its columns output channels,
// and its depth the taps times the input channels. A block of threads computes one tile of it.
struct Tile {
  bool is_half;
  // Whether the input has one quad of channels, so that a step along the depth is several taps.
  bool has_few_channels;
  int rows;
  int columns;
  int depth_bytes;  // Of one step.
  int warp_rows;
  int warp_columns;
  int stages;  // How many steps are in shared memory at once.

  constexpr int element_bytes() const { return is_half ? 2 : 4; }
  constexpr int depth() const { return depth_bytes / element_bytes(); }
  constexpr int threads() const { return 32 * (rows / warp_rows) * (columns / warp_columns); }
  // How many blocks must have room for their registers on one processor.
  constexpr int resident_blocks() const { return warp_rows * warp_columns > 32 * 32 ? 2 : 3; }
};

// A thread's sums are pairs of columns, eight apart. The weights are stored in such an order that
// two such pairs are a quad of adjacent channels, which the thread can store by itself. Channels
// are reordered within groups of this size, so their number is padded to a multiple of it.
inline constexpr int column_group = 16;

constexpr int column_of_channel(int channel) {
  const int inside = channel % column_group;
  return channel - inside + inside % 4 / 2 * 8 + inside / 4 * 2 + inside % 2;
}

}  // namespace layerprof::engine::cuda
