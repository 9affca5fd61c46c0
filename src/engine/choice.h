// How a problem is to be computed: an algorithm and its parameters.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace layerprof::engine {

// One point of the space that the tuner searches. Every choice that an algorithm accepts gives the
// right answer; choices differ only in speed. cuda/convolution.h says what the numbers mean on a
// GPU.
struct Choice {
  std::string algorithm;
  // The register tile is this many pixels (or Winograd tiles) by this many vectors of outputs.
  int64_t tile_rows = 1;
  int64_t tile_vectors = 1;
  int64_t row_block = 1;      // How many rows are worked on together, to stay in the cache.
  int64_t panel_block = 1;    // The same for panels of weights, each as wide as the tile.
  int64_t channel_split = 1;  // Threads divide the output channels into this many ranges.

  bool operator==(const Choice&) const = default;
};

// As a plan file has it: "winograd4 tile 6x2 block 24x4 split 1".
std::string to_text(const Choice& choice);
std::optional<Choice> parse_choice(std::string_view text);

}  // namespace layerprof::engine
