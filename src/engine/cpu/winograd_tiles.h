// How Winograd's kernels, float and integer, cut an image into tiles and share them out.
#pragma once

#include <vector>

#include "engine/cpu/panels.h"

namespace layerprof::engine::cpu {

// Whether the window is one that Winograd's algorithm is written for.
bool suits_winograd(const ConvShape& problem);

// The output transform takes several panels' channels as one run, so groups may leave no gaps.
bool has_adjacent_products(const ConvShape& problem, const Routines& routines);

// For planes of `words` 32-bit elements: an odd number of cache lines, so that the planes of one
// tile fall into different cache sets.
int64_t plane_stride(int64_t words);

class WinogradTiles {
 public:
  // Where a tile lies along one axis. With a dilation of d, it takes every d-th pixel.
  struct Span {
    int64_t first_output;
    int64_t outputs;
    uint32_t input_mask;  // A bit for each input that is inside the image.
  };

  struct Tile {
    const Span& row;
    const Span& column;
    int64_t input_pixel;  // The first, which may lie in the padding.
    int64_t output_pixel;
  };

  // Tiles have `side` x `side` outputs.
  WinogradTiles(const ConvShape& problem, int64_t side);

  int64_t count() const { return batch_ * std::ssize(rows_) * std::ssize(columns_); }

  // Calls `visit(index, tile)` for `count` tiles from `first`, which has the index 0.
  template <typename Visit>
  void for_each(int64_t first, int64_t count, const Visit& visit) const {
    const int64_t line = first / std::ssize(columns_);
    int64_t image = line / std::ssize(rows_);
    auto row = rows_.begin() + line % std::ssize(rows_);
    auto column = columns_.begin() + first % std::ssize(columns_);
    for (int64_t index = 0; index < count; ++index) {
      const int64_t input_line = image * y_.input + y_.start(row->first_output);
      const int64_t output_line = image * y_.output + row->first_output;
      visit(index, Tile{*row, *column, input_line * x_.input + x_.start(column->first_output),
                        output_line * x_.output + column->first_output});
      if (++column != columns_.end()) continue;
      column = columns_.begin();
      if (++row != rows_.end()) continue;
      row = rows_.begin();
      ++image;
    }
  }

 private:
  int64_t batch_;
  WindowAxis y_;
  WindowAxis x_;
  std::vector<Span> rows_;
  std::vector<Span> columns_;
};

// A choice, fitted to its problem. A work item is a block of tiles by a range of panels.
struct WinogradBlocking {
  WinogradBlocking(const ConvShape& problem, const Choice& choice, int64_t lanes, int64_t side);

  int64_t block_count() const { return divide_up(tiles.count(), tile_block); }
  int64_t item_count() const { return block_count() * channel_split; }

  // For each of the worker's items: `transform(first, count)` of its tiles, unless they are those
  // of the item before; then `compute(first, count, panels, next)` for each block of its panels,
  // with the panel that is likely to follow them.
  template <typename Transform, typename Compute>
  void work_through(Worker& worker, const Transform& transform, const Compute& compute) const {
    const int64_t blocks = block_count();
    int64_t transformed = -1;
    while (const std::optional<int64_t> item = worker.next_item()) {
      const int64_t first = *item % blocks * tile_block;
      const int64_t count = std::min(tile_block, tiles.count() - first);
      if (first != transformed) transform(first, count);
      transformed = first;
      const std::span<const Panel> range = share_of(panels, *item / blocks, channel_split);
      for (std::span<const Panel> rest = range; !rest.empty();) {
        const std::span<const Panel> block = rest.first(std::min<size_t>(panel_block, rest.size()));
        rest = rest.subspan(block.size());
        compute(first, count, block, rest.empty() ? range.front() : rest.front());
      }
    }
  }

  WinogradTiles tiles;
  std::vector<Panel> panels;
  int64_t tile_rows;
  int64_t tile_block;
  int64_t panel_block;
  int64_t channel_split;
};

}  // namespace layerprof::engine::cpu
