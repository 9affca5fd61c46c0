// The sorts of step that transformers and speech models add to those of convolutional networks.
// They run only on the processor, work on floats, and never read past the end of an input.
#pragma once

#include <cstdint>
#include <vector>

#include "engine/conv_shape.h"
#include "engine/formula.h"
#include "graph/graph.h"

namespace layerprof::engine {

// Rows times a matrix of weights. With a window of several rows, it is a one-dimensional
// convolution. The first input is dense, as [batch, rows, depth], and so is the output's memory.
struct Multiply {
  WindowAxis window;
  graph::NodeId owner = graph::no_node;  // The node whose weights and bias these are.
  float leak = 1;                        // Negative inputs are first multiplied by this.
  // If so, the second input is the result of FindRange, by which the rows are quantised.
  bool has_range = false;
  // It may be empty. Its first input is the product, and the others are the step's remaining
  // inputs, as [batch, rows, columns].
  Formula epilogue;
  // Integer sums are first scaled and shifted by column, as they become floats. These are the
  // indices of those two among the step's inputs, or 0.
  size_t scales_input = 0;
  size_t shifts_input = 0;

  size_t first_epilogue_input() const { return has_range ? 2 : 1; }
};

// Matrix products of two activations, [..., rows, depth] and [..., depth, columns], with the same
// leading axes. The output's columns are adjacent.
struct MultiplyBatches {};

// softmax(scale * queries * transposed(keys) + mask) * values, without storing the scores.
//
// The inputs are queries [..., S, D], keys [..., T, D], values [..., T, E] and perhaps a mask
// [..., S, T]. The output is [..., S, E]. The leading axes of each, in row-major order, list the
// same heads, though they may be cut differently. Heads that share their keys have a stride of 0.
// The last axis of the output has a stride of 1.
struct Attend {
  struct Sequence {
    int64_t keys = 0;         // Any further ones are ignored.
    int64_t first_query = 0;  // Its position among the keys, if attention is causal.
  };

  float scale = 1;
  // The heads are divided equally among these. If there are none, all the keys count.
  std::vector<Sequence> sequences;
  bool is_causal = false;
  int64_t window = 0;  // If above 0, a causal query sees at most this many keys.
  // Whether a query whose weights are not numbers, as when all its keys are masked with minus
  // infinity, gives zeros.
  bool zeroes_invalid_rows = false;
  // Whether a mask of `absorbing_mask` or less replaces a score, even one that is not finite.
  bool mask_selects = false;

  // Adding a number as low as this replaces any ordinary score.
  static constexpr float absorbing_mask = -1e30F;
};

// The input is dense, and each run of `count` elements is one row. The output is laid out alike.
struct Softmax {
  int64_t count = 0;
};

// Rows are as for Softmax. Further inputs are a dense row of scales and one of shifts, if it has
// them.
struct Normalise {
  int64_t count = 0;
  float epsilon = 0;
  bool subtracts_mean = true;  // RMS normalisation does not.
  bool has_scale = false;
  bool has_shift = false;
};

// The input is [batch, rows, columns], and dense. The output is [batch, 2, columns]: each column's
// mean, and 1 / sqrt(variance + epsilon).
struct ColumnMoments {
  float epsilon = 0;
};

// Rotary positions. The input and the output are [batch, heads, S, D], with adjacent elements along
// D. The other inputs are dense tables of cosines and sines, as [positions, pairs].
struct Rotate {
  std::vector<int64_t> positions;  // [batch][S]
  bool is_interleaved = false;     // Whether a pair is two neighbours, or one from each half.
};

// Writes new keys or values, [batch, heads, S, D], into a cache of [batch, heads, capacity, D]. The
// second input is the old cache, if there is one. Nothing is copied if it is the output's memory.
struct AppendToCache {
  std::vector<int64_t> kept;  // For each sequence, how many old rows come before the new ones.
};

// The input is dense. The output is the scale and the zero point of DynamicQuantizeLinear.
struct FindRange {};

// Turns dense booleans or 32-bit integers into floats, or floats into booleans.
struct ConvertType {};

}  // namespace layerprof::engine
