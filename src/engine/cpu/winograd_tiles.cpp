#include "engine/cpu/winograd_tiles.h"

#include <algorithm>

namespace layerprof::engine::cpu {
namespace {

using Span = WinogradTiles::Span;

constexpr int64_t most_block_tiles = 256;  // Bounds the scratch memory.

std::vector<Span> cut_axis(const WindowAxis& axis, int64_t side) {
  std::vector<Span> spans;
  for (int64_t base = 0; base < axis.output; base += side * axis.dilation) {
    for (int64_t first = base; first < std::min(base + axis.dilation, axis.output); ++first) {
      Span span{first, std::min(side, divide_up(axis.output - first, axis.dilation)), 0};
      // Inputs that feed no output count as padding: they would only add rounding error.
      for (int64_t index = 0; index < span.outputs + 2; ++index) {
        if (axis.contains(axis.start(first) + index * axis.dilation)) {
          span.input_mask |= 1U << index;
        }
      }
      spans.push_back(span);
    }
  }
  return spans;
}

}  // namespace

bool suits_winograd(const ConvShape& problem) {
  return problem.y.kernel == 3 && problem.x.kernel == 3 && problem.y.stride == 1 &&
         problem.x.stride == 1;
}

bool has_adjacent_products(const ConvShape& problem, const Routines& routines) {
  return problem.groups == 1 || problem.group_outputs() % routines.lanes == 0;
}

int64_t plane_stride(int64_t words) {
  constexpr int64_t line = cache_line_bytes / float_bytes;
  return (divide_up(words, line) | 1) * line;
}

WinogradTiles::WinogradTiles(const ConvShape& problem, int64_t side)
    : batch_(problem.batch),
      y_(problem.y),
      x_(problem.x),
      rows_(cut_axis(problem.y, side)),
      columns_(cut_axis(problem.x, side)) {}

WinogradBlocking::WinogradBlocking(const ConvShape& problem, const Choice& choice, int64_t lanes,
                                   int64_t side)
    : tiles(problem, side),
      panels(cut_panels(problem, choice.tile_vectors, lanes)),
      tile_rows(choice.tile_rows),
      tile_block(std::min({choice.row_block, tiles.count(), most_block_tiles})),
      panel_block(std::min(choice.panel_block, std::ssize(panels))),
      channel_split(std::min(choice.channel_split, std::ssize(panels))) {}

}  // namespace layerprof::engine::cpu
