#include "engine/cpu/rows/formats.h"

#include <algorithm>
#include <bit>
#include <cassert>
#include <cmath>
#include <cstring>
#include <limits>
#include <vector>

#include "engine/cpu/rows/row_blocks.h"

namespace layerprof::engine::cpu::rows {
namespace {

constexpr int64_t word_bytes = 4;

uint16_t nearest_bfloat(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return static_cast<uint16_t>(
      (std::isnan(value) ? bits | 0x400000 : bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

// Stores `convert(weight, column)` of each float, with neighbours along the depth in one word.
template <typename Convert>
void pack_pairs(const Format& format, const float* floats, std::byte* panel,
                const Convert& convert) {
  auto* pairs = reinterpret_cast<uint16_t*>(panel);
  for (int64_t step = 0; step < format.steps(); ++step, floats += 2 * format.width) {
    for (int64_t column = 0; column < format.width; ++column) {
      *pairs++ = convert(floats[column], column);
      *pairs++ = convert(floats[format.width + column], column);
    }
  }
}

void pack_shorts(const Format& format, const float* floats, const cpu::Routines& routines,
                 std::byte* panel) {
  std::vector<float> columns(format.width * format.window_depth);
  routines.transpose(floats, format.width,
                     {columns.data(), format.window_depth, format.width, format.window_depth});
  std::vector<float> factors(format.width);
  auto* const scales = reinterpret_cast<float*>(panel + format.steps() * format.step_bytes);
  for (int64_t column = 0; column < format.width; ++column) {
    const float factor = factor_for_shorts(
        routines.rows->measure_row(&columns[column * format.window_depth], format.window_depth),
        format.window_depth);
    scales[column] = factor == 0 ? 0 : 1 / factor;
    factors[column] = factor;
  }
  pack_pairs(format, floats, panel, [&](float weight, int64_t column) {
    // Adding 1.5 * 2^23 rounds to an integer, and leaves it in the low bits.
    return static_cast<uint16_t>(std::bit_cast<uint32_t>(weight * factors[column] + 12582912.0F));
  });
}

// Shrinks the pairs of weights that are too large, and lists what it took off. Returns false if the
// list has no room for them all.
bool set_excesses_aside(const Format& format, std::byte* panel) {
  constexpr int largest_pair = 128;  // Times 255, it still fits 16 bits.
  auto* const list = reinterpret_cast<Excess*>(panel + format.panel_bytes()) - format.most_excesses;
  auto* const weights = reinterpret_cast<int8_t*>(panel);
  int64_t count = 0;
  for (int64_t at = 1; at < format.steps() * format.step_bytes; at += 2) {
    const int sum = weights[at - 1] + weights[at];
    const int amount = sum - std::clamp(sum, -largest_pair, largest_pair);
    if (amount == 0) continue;
    if (count == format.most_excesses) return false;
    weights[at] = static_cast<int8_t>(weights[at] - amount);
    list[count++] = {static_cast<int32_t>(at / format.step_bytes * word_bytes + at % word_bytes),
                     static_cast<int16_t>(at % format.step_bytes / word_bytes),
                     static_cast<int16_t>(amount)};
  }
  return true;
}

// The trailer has each column's sum and zero point, once its weights have been made signed. Returns
// false if the format is for small pairs, and these are not.
bool pack_bytes(const MatrixProduct& problem, const Format& format, const Weights& weights,
                int64_t first_column, std::byte* panel) {
  const int32_t shift = weights.type == graph::ElementType::uint8 ? 128 : 0;
  const int64_t columns = std::min(format.width, problem.columns - first_column);
  auto* const sums = reinterpret_cast<int32_t*>(panel + format.steps() * format.step_bytes);
  for (int64_t column = 0; column < columns; ++column) {
    sums[format.width + column] = weights.integer.zeros[first_column + column] - shift;
  }
  for (int64_t tap = 0; tap < problem.window.kernel; ++tap) {
    for (int64_t input = 0; input < problem.depth; ++input) {
      const int64_t position = tap * format.padded_depth + input;
      const auto* const source = static_cast<const uint8_t*>(weights.data) + tap +
                                 first_column * weights.output_stride +
                                 input * weights.input_stride;
      auto* const target = reinterpret_cast<int8_t*>(panel) +
                           position / format.step_depth * format.step_bytes +
                           position % format.step_depth;
      for (int64_t column = 0; column < columns; ++column) {
        const auto weight = static_cast<int8_t>(source[column * weights.output_stride] ^ shift);
        target[column * format.step_depth] = weight;
        sums[column] += weight;
      }
    }
  }
  return format.most_excesses == 0 || set_excesses_aside(format, panel);
}

// One column's part of one block.
struct BlockColumn {
  float scale = 0;
  int32_t zero = 0;
  std::vector<uint8_t> values;
};

void read_block(const Format& format, const Weights& weights, int64_t column, int64_t block,
                BlockColumn& result) {
  const BlockTerms& terms = weights.blocks;
  const auto value_at = [&](const uint8_t* packed, int64_t index) -> uint8_t {
    return terms.bits == 8 ? packed[index] : packed[index / 2] >> (index % 2 * 4) & 15;
  };
  const int64_t index = column * format.steps() + block;
  result.scale = terms.scales[index];
  result.zero =
      terms.zeros == nullptr
          ? 1 << (terms.bits - 1)
          : value_at(terms.zeros + column * divide_up(format.steps() * terms.bits, 8), block);
  const auto* const packed =
      static_cast<const uint8_t*>(weights.data) + index * terms.size * terms.bits / 8;
  for (int64_t at = 0; at < terms.size; ++at) result.values[at] = value_at(packed, at);
}

// The weight that is furthest from 0 gets the lowest value, since that has no opposite.
void round_block(const Format& format, const float* floats, BlockColumn& result) {
  float furthest = 0;
  for (int64_t at = 0; at < format.step_depth; ++at) {
    const float weight = floats[at * format.width];
    if (std::abs(weight) > std::abs(furthest) || std::isnan(weight)) furthest = weight;
  }
  result.zero = 1 << (format.bits - 1);
  const auto half = static_cast<float>(result.zero);
  result.scale = -furthest / half;
  const float factor = std::isnormal(result.scale) ? 1 / result.scale : 0;
  for (int64_t at = 0; at < format.step_depth; ++at) {
    const float level = floats[at * format.width] * factor + half + 0.5F;
    result.values[at] = static_cast<uint8_t>(level > 0 ? std::min(level, 2 * half - 1) : 0);
  }
}

void write_block(const Format& format, const BlockColumn& source, int64_t column,
                 std::byte* block) {
  const int64_t lanes = format.width / block_vectors;
  if (format.blocks.has_short_scales) {
    reinterpret_cast<uint16_t*>(block)[column % lanes * 2 + column / lanes] =
        nearest_bfloat(source.scale);
    block += lanes * word_bytes;
  } else {
    reinterpret_cast<float*>(block)[column] = source.scale;
    block += format.width * word_bytes;
  }
  if (format.blocks.has_zero_points) {
    reinterpret_cast<float*>(block)[column] =
        source.scale * static_cast<float>(source.zero - (1 << (format.bits - 1)));
    block += format.width * word_bytes;
  }
  block += column * word_bytes;
  for (int64_t at = 0; at < format.step_depth;
       at += 32 / format.bits, block += format.width * word_bytes) {
    uint32_t low = 0;
    uint32_t high = 0;
    std::memcpy(&low, &source.values[at], word_bytes);
    if (format.bits == 4) std::memcpy(&high, &source.values[at + 4], word_bytes);
    low |= high << 4;
    std::memcpy(block, &low, word_bytes);
  }
}

}  // namespace

Format::Format(const MatrixProduct& problem, const cpu::Routines& routines)
    : blocks{problem.block, problem.has_zero_points, problem.has_short_scales} {
  const Routines& loops = *routines.rows;
  const Arithmetic arithmetic = problem.arithmetic;
  width = routines.lanes * (has_blocks(arithmetic) ? block_vectors : loops.panel_vectors);
  step_depth = 2;
  step_bytes = width * word_bytes;
  int64_t value_bytes = 2;  // Of a prepared row.
  bits = arithmetic == Arithmetic::f32_w4 || arithmetic == Arithmetic::s8_w4 ? 4 : 8;
  switch (arithmetic) {
    case Arithmetic::f32:
      step_depth = 1;
      has_float_rows = true;
      tiles = &loops.floats[loops.panel_vectors - 1];
      break;
    case Arithmetic::f32_w16:
      has_float_rows = true;
      tiles = &loops.short_weights;
      expand = loops.expand_short_weights;
      break;
    case Arithmetic::f32_w8:
    case Arithmetic::f32_w4:
      has_float_rows = true;
      tiles = &loops.block_weights[bits / 8];
      expand = loops.expand_block_weights[bits / 8];
      break;
    case Arithmetic::s8_w8:
    case Arithmetic::s8_w4:
      value_bytes = 1;
      tiles = &loops.blocks[bits / 8];
      break;
    case Arithmetic::u8_s8:
      step_depth = loops.bytes_in_word;
      tiles = &loops.bytes;
      if (problem.has_small_pairs && loops.small_bytes.tallest > 0) {
        step_depth = word_bytes;
        tiles = &loops.small_bytes;
        // Each costs a scalar multiplication for each row. With more, widening is as fast.
        most_excesses = round_up(divide_up(problem.depth * problem.window.kernel, 32), 8);
      }
      step_bytes = width * step_depth;
      trailer_bytes = 2 * width * word_bytes + most_excesses * int64_t{sizeof(Excess)};
      value_bytes = word_bytes / step_depth;
      break;
    case Arithmetic::s16:
      trailer_bytes = width * word_bytes;
      tiles = &loops.pairs;
      break;
    case Arithmetic::bf16:
      if (loops.bfloat_pairs.tallest > 0) tiles = &loops.bfloat_pairs;
      break;
  }
  if (has_blocks(arithmetic)) {
    step_depth = blocks.size;
    const int64_t header = (blocks.has_short_scales ? 2 : 4) + (blocks.has_zero_points ? 4 : 0);
    step_bytes = width * (header + blocks.size * bits / 8);
  }
  padded_depth = round_up(problem.depth, step_depth);
  window_depth = padded_depth * problem.window.kernel;
  row_bytes = padded_depth * (has_float_rows ? word_bytes : value_bytes);
  if (has_blocks(arithmetic) && !has_float_rows) {
    row_bytes += padded_depth / step_depth * int64_t{sizeof(BlockFooter)};
  }
}

void pack_panel(const MatrixProduct& problem, const Format& format, const Weights& weights,
                int64_t first_column, const cpu::Routines& routines, std::byte* panel) {
  const auto read = [&](float* to) {
    read_float_panel(problem, weights, first_column, format.padded_depth, format.width, routines,
                     to);
  };
  if (problem.arithmetic == Arithmetic::f32) return read(reinterpret_cast<float*>(panel));
  if (problem.arithmetic == Arithmetic::u8_s8) {
    [[maybe_unused]] const bool fits = pack_bytes(problem, format, weights, first_column, panel);
    assert(fits);
    return;
  }
  std::vector<float> floats(weights.is_integer() ? 0 : format.window_depth * format.width);
  if (!floats.empty()) read(floats.data());
  if (problem.arithmetic == Arithmetic::s16)
    return pack_shorts(format, floats.data(), routines, panel);
  if (!has_blocks(problem.arithmetic)) {
    return pack_pairs(format, floats.data(), panel,
                      [](float weight, int64_t /*column*/) { return nearest_bfloat(weight); });
  }
  BlockColumn part{.values = std::vector<uint8_t>(format.step_depth)};
  for (int64_t block = 0; block < format.steps(); ++block, panel += format.step_bytes) {
    for (int64_t column = 0; column < std::min(format.width, problem.columns - first_column);
         ++column) {
      if (floats.empty()) {
        read_block(format, weights, first_column + column, block, part);
      } else {
        round_block(format, &floats[block * format.step_depth * format.width + column], part);
      }
      write_block(format, part, column, panel);
    }
  }
}

bool has_small_pairs(MatrixProduct problem, const Weights& weights, const cpu::Routines& routines) {
  problem.has_small_pairs = true;
  const Format format(problem, routines);
  if (format.most_excesses == 0) return false;
  for (int64_t column = 0; column < problem.columns; column += format.width) {
    std::vector<std::byte> panel(format.panel_bytes());
    if (!pack_bytes(problem, format, weights, column, panel.data())) return false;
  }
  return true;
}

float factor_for_shorts(RowSize size, int64_t count) {
  if (!std::isfinite(size.largest)) return std::numeric_limits<float>::quiet_NaN();
  if (size.largest < 1e-33F) return 0;
  // The square root of 2^31 is 46,340. Rounding adds up to half of the root of the count to a norm.
  const float longest = 46200 - std::sqrt(static_cast<float>(count));
  return std::min(32767.0F, longest / size.norm) / size.largest;
}

bool are_bfloats(std::span<const float> values) {
  constexpr size_t piece = 4096;
  for (size_t first = 0; first < values.size(); first += piece) {
    uint32_t bits = 0;
    for (const float value : values.subspan(first, std::min(piece, values.size() - first))) {
      bits |= std::bit_cast<uint32_t>(value);
    }
    if ((bits & 0xFFFF) != 0) return false;
  }
  return true;
}

}  // namespace layerprof::engine::cpu::rows
