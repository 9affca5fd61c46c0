// The search space of the kernels that are matrix products, and a rough model of their cost. The
// model picks the default and orders the tuner's candidates. It affects only speed.
#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "engine/cpu/kernel.h"

namespace layerprof::engine::cpu {

// The tallest tile of each width. The index is the number of vectors minus one.
using TileHeights = std::array<int64_t, most_tile_vectors>;

template <typename Routine>
TileHeights tallest_tiles(const TileTable<Routine>& tiles) {
  TileHeights heights{};
  for (size_t width = 0; width < heights.size(); ++width) {
    heights[width] = most_tile_rows - std::ranges::count(tiles[width], nullptr);
  }
  return heights;
}

// Choices with each good register tile and each sensible way to block `rows` and split the output
// channels. Blocks have at most `most_rows`.
std::vector<Choice> propose_blockings(std::string_view algorithm, const TileHeights& heights,
                                      const ConvShape& problem, int64_t rows, int64_t most_rows,
                                      const Machine& machine);

// Pairs each choice with the cycles that `estimate` returns. `estimate` may also change the choice.
template <typename Estimate>
std::vector<Candidate> with_estimates(std::vector<Choice> choices, const Estimate& estimate) {
  std::vector<Candidate> candidates;
  candidates.reserve(choices.size());
  for (Choice& choice : choices) {
    const double cycles = estimate(choice);
    candidates.push_back({std::move(choice), cycles});
  }
  return candidates;
}

// The cycles to multiply one block of rows by all the panels, with everything in the first-level
// cache.
double product_cycles(const ConvShape& problem, const Choice& choice, int64_t rows,
                      int64_t segments, int64_t depth, const Machine& machine);

// The extra cycles to read `bytes` again, when `working_set` bytes are in use between two readings.
double reread_cycles(double bytes, double working_set, const Machine& machine);

// How long `cycles` of work take on the machine's threads, in `items` equal parts. Inside a model
// the weights come from memory, and each thread must read those of its own channels at least once.
double elapsed_cycles(double cycles, int64_t items, double weight_bytes, const Choice& choice,
                      const Machine& machine);

}  // namespace layerprof::engine::cpu
