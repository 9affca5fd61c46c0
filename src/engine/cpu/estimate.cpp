#include "engine/cpu/estimate.h"

#include <algorithm>
#include <cmath>
#include <set>

namespace layerprof::engine::cpu {
namespace {

// What one core sustains, in bytes a cycle, net of what its arithmetic hides.
constexpr double level2_rate = 160;
constexpr double level3_rate = 40;
constexpr double memory_rate = 5;

// Sizes from one tile upwards, each adjusted so that the blocks come out even among the threads.
std::set<int64_t> block_sizes(int64_t rows, int64_t tile_rows, int64_t most_rows, int64_t sharers) {
  std::set<int64_t> sizes;
  for (const int64_t tiles : {1, 2, 3, 4, 6, 8, 12, 16, 24, 36, 64}) {
    if (tiles > 1 && tiles * tile_rows > most_rows) break;
    const int64_t blocks = round_up(divide_up(rows, tiles * tile_rows), sharers);
    const int64_t even = divide_up(rows, blocks);
    sizes.insert(blocks > 4 * sharers ? round_up(even, tile_rows) : even);
  }
  return sizes;
}

// For one row of weights. Two multiply-adds and two loads start in a cycle, and a sum is ready for
// its next term after four.
double tile_cycles(double rows, double vectors) {
  return std::max({rows * vectors / 2, (rows + vectors + 1) / 2, 4.0}) + 0.25;
}

}  // namespace

std::vector<Choice> propose_blockings(std::string_view algorithm, const TileHeights& heights,
                                      const ConvShape& problem, int64_t rows, int64_t most_rows,
                                      const Machine& machine) {
  const int64_t needed = divide_up(problem.group_outputs(), machine.routines->lanes);
  const int64_t threads = machine.threads;
  std::vector<Choice> choices;
  for (int64_t vectors = std::min<int64_t>(needed, 2);
       vectors <= std::min(needed, most_tile_vectors); ++vectors) {
    const int64_t tile_rows = heights[vectors - 1];
    if (tile_rows < 4) continue;
    const int64_t panels = problem.groups * divide_up(needed, vectors);
    std::set<int64_t> splits;
    for (const int64_t split : {int64_t{1}, threads / 4, threads / 2, threads, 4 * threads}) {
      splits.insert(std::clamp<int64_t>(split, 1, panels));
    }
    for (const int64_t split : splits) {
      const int64_t sharers = divide_up(threads, split);
      for (const int64_t block : block_sizes(rows, tile_rows, most_rows, sharers)) {
        choices.push_back({std::string(algorithm), tile_rows, vectors, block, 1, split});
      }
    }
  }
  return choices;
}

double product_cycles(const ConvShape& problem, const Choice& choice, int64_t rows,
                      int64_t segments, int64_t depth, const Machine& machine) {
  constexpr double call_cycles = 25;
  constexpr double segment_cycles = 5;
  const auto tiles = static_cast<double>(divide_up(rows, choice.tile_rows));
  const double height = static_cast<double>(rows) / tiles;
  const auto panel_cycles = [&](int64_t vectors) {
    if (vectors == 0) return 0.0;
    const auto width = static_cast<double>(vectors);
    const double segment = static_cast<double>(depth) * tile_cycles(height, width) + segment_cycles;
    return call_cycles + tiles * (static_cast<double>(segments) * segment + height * width + 8);
  };
  const int64_t vectors = divide_up(problem.group_outputs(), machine.routines->lanes);
  const int64_t full_panels = vectors / choice.tile_vectors;
  return static_cast<double>(problem.groups) *
         (static_cast<double>(full_panels) * panel_cycles(choice.tile_vectors) +
          panel_cycles(vectors % choice.tile_vectors));
}

double reread_cycles(double bytes, double working_set, const Machine& machine) {
  // A cache starts to miss at half full, and always does at one and a half times.
  const auto missing = [&](int64_t cache_bytes) {
    return std::clamp(working_set / static_cast<double>(cache_bytes) - 0.5, 0.0, 1.0);
  };
  return bytes * (missing(machine.level1_bytes) / level2_rate +
                  missing(machine.level2_bytes) / level3_rate +
                  missing(machine.last_level_bytes / 2) / memory_rate);
}

double elapsed_cycles(double cycles, int64_t items, double weight_bytes, const Choice& choice,
                      const Machine& machine) {
  constexpr double item_cycles = 60;
  const auto turns = static_cast<double>(divide_up(items, machine.threads));
  const double computing = turns * (cycles / static_cast<double>(items) + item_cycles);
  // All of a thread's weights are fetched during its first block of rows in each range of channels.
  const auto readers =
      static_cast<double>(std::min<int64_t>(choice.channel_split, machine.threads));
  const double fetching = weight_bytes / readers / memory_rate;
  const double first_block =
      cycles / static_cast<double>(items) * static_cast<double>(choice.channel_split) / readers;
  return computing - first_block + std::hypot(first_block, fetching);
}

}  // namespace layerprof::engine::cpu
