// Winograd's minimal filtering in integers, with no rounding anywhere. The weights' transform is
// scaled to whole numbers, so the result is a known multiple of the true sum: 4 times for F(2,3),
// and 576 = 9 * 64 times for F(4,3). Transformed inputs and weights fit 16 bits. All that follows
// may wrap around at 32, since 9 has an inverse modulo 2^32: the sum comes out whole as long as it
// fits the 30 or 26 bits that are left, which limits the input channels.
#include <algorithm>
#include <array>

#include "engine/cpu/estimate.h"
#include "engine/cpu/int8/requantisation.h"
#include "engine/cpu/int8/weights.h"
#include "engine/cpu/winograd_tiles.h"
#include "engine/problems/convolutions.h"

namespace layerprof::engine::cpu::int8 {
namespace {

using Triple = std::array<int32_t, 3>;

// G g, as routines/winograd.h expects it. The last row of F(4,3) is halved, to stay within 16 bits.
template <int64_t Side>
std::array<int32_t, Side + 2> transform_filter(const Triple& g) {
  const int32_t even = g[0] + g[2];
  if constexpr (Side == 2) {
    return {2 * g[0], even + g[1], even - g[1], 2 * g[2]};
  } else {
    const int32_t wide = g[0] + 4 * g[2];
    return {6 * g[0],        -4 * (even + g[1]), -4 * (even - g[1]),
            wide + 2 * g[1], wide - 2 * g[1],    12 * g[2]};
  }
}

template <int64_t Side>
bool is_exact(const IntegerConv& problem) {
  const int64_t largest_weight = problem.has_wide_weights ? 255 : 128;
  const int64_t growth = Side == 2 ? 3 * 3 : 12 * 12;
  const int64_t largest_sum =
      problem.taps() * problem.group_inputs() * winograd_centre * largest_weight;
  return growth * largest_weight <= INT16_MAX && largest_sum < int64_t{1} << (Side == 2 ? 29 : 25);
}

// Each group's inputs must start at a word, and its outputs at a vector.
bool suits_groups(const ConvShape& problem, const cpu::Routines& routines) {
  return has_adjacent_products(problem, routines) &&
         (problem.groups == 1 || problem.group_inputs() % 2 == 0);
}

template <int64_t Side>
class Winograd final : public Kernel {
 public:
  Winograd(const ConvShape& problem, const Choice& choice, const cpu::Routines& routines)
      : problem_(problem),
        routines_(routines),
        blocking_(problem, choice, routines.lanes, Side),
        depth_(depth_in_words(problem.group_inputs(), 2)),
        input_width_(round_up(divide_up(problem.in_channels, 2), routines.lanes)),
        product_width_(blocking_.panel_block * blocking_.panels.front().width),
        input_stride_(plane_stride(blocking_.tile_block * input_width_ + depth_unit)),
        product_stride_(plane_stride(blocking_.tile_block * product_width_)) {}

  // The starts, and then [panel][plane][depth][width].
  int64_t packed_bytes() const override {
    const int64_t width = total_width(blocking_.panels);
    return (start_words(width) + width * planes * depth_) * word_bytes;
  }

  void pack(const Weights& weights, void* memory) const override {
    auto* const packed = static_cast<Word*>(memory);
    Filter filter(problem_, weights);
    for (const Panel& panel : blocking_.panels) {
      for (int64_t column = 0; column < panel.columns; ++column) {
        filter.read(panel.first_output + column);
        packed[panel.widths_before + column] = filter.start(winograd_centre);
        for (int64_t input = 0; input < problem_.group_inputs(); ++input) {
          place_filter(filter, input, panel.width, packed + weights_offset(panel, 0) + column);
        }
      }
    }
  }

  int64_t scratch_bytes() const override { return carve(nullptr).bytes; }

  bool skips_arithmetic() const override { return true; }

  void run(const Operands& operands, const Threads& threads) const override {
    threads.share(blocking_.item_count(), [&](Worker& worker) {
      const Scratch scratch = carve(worker.scratch());
      blocking_.work_through(
          worker,
          [&](int64_t first, int64_t count) { transform_inputs(operands, first, count, scratch); },
          [&](int64_t first, int64_t count, std::span<const Panel> panels, const Panel&) {
            multiply(static_cast<const Word*>(operands.packed_weights), panels, count, scratch);
            transform_outputs(operands, panels, first, count, scratch);
          });
    });
  }

 private:
  static constexpr int64_t size = Side + 2;
  static constexpr int64_t planes = size * size;

  struct Scratch {
    std::span<Word> inputs;       // [plane][tile][pair of input channels]
    std::span<int32_t> products;  // [plane][tile][output channel]
    std::span<int32_t> sums;      // Of one tile.
    int64_t bytes;
  };

  Scratch carve(std::byte* memory) const {
    Carver carver(memory);
    return {carver.take<Word>(planes * input_stride_),
            carver.take<int32_t>(planes * product_stride_),
            carver.take<int32_t>(Side * Side * product_width_), carver.bytes()};
  }

  int64_t weights_offset(const Panel& panel, int64_t plane) const {
    return start_words(total_width(blocking_.panels)) +
           (panel.widths_before * planes + plane * panel.width) * depth_;
  }

  void place_filter(const Filter& filter, int64_t input, int64_t width, Word* column) const {
    std::array<std::array<int32_t, size>, 3> half;
    for (int64_t across = 0; across < 3; ++across) {
      half[across] = transform_filter<Side>(
          {filter.at(input, across), filter.at(input, 3 + across), filter.at(input, 6 + across)});
    }
    for (int64_t row = 0; row < size; ++row) {
      for (const int32_t value :
           transform_filter<Side>({half[0][row], half[1][row], half[2][row]})) {
        place_weight<int16_t>(column, width, input, value);
        column += width * depth_;
      }
    }
  }

  void transform_inputs(const Operands& operands, int64_t first, int64_t count,
                        const Scratch& scratch) const {
    const int64_t channels = problem_.in_channels;
    blocking_.tiles.for_each(first, count, [&](int64_t index, const WinogradTiles::Tile& tile) {
      routines_.int8->winograd_input[Side / 2 - 1](
          {.image = static_cast<const uint8_t*>(operands.input),
           .origin = tile.input_pixel * channels,
           .row_step = problem_.y.dilation * problem_.x.input * channels,
           .column_step = problem_.x.dilation * channels,
           .row_mask = tile.row.input_mask,
           .column_mask = tile.column.input_mask,
           .padding = operands.requantisation->input_zero,
           .channels = channels,
           .planes = &scratch.inputs[index * input_width_],
           .plane_stride = input_stride_});
    });
  }

  void multiply(const Word* packed, std::span<const Panel> panels, int64_t count,
                const Scratch& scratch) const {
    const RowTiles tiles(count, blocking_.tile_rows);
    for (int64_t plane = 0; plane < planes; ++plane) {
      for (const Panel& panel : panels) {
        const int64_t next = &panel != &panels.back() ? weights_offset((&panel)[1], plane)
                             : plane + 1 < planes     ? weights_offset(panels.front(), plane + 1)
                                                      : weights_offset(panel, planes);
        const int64_t column = panel.widths_before - panels.front().widths_before;
        tiles.multiply(routines_.int8->multiply_pairs, panel,
                       {.inputs = &scratch.inputs[plane * input_stride_ + panel.first_input / 2],
                        .input_stride = input_width_,
                        .depth = depth_,
                        .weights = packed + weights_offset(panel, plane),
                        .sums = &scratch.products[plane * product_stride_ + column],
                        .sum_stride = product_width_},
                       {packed + next, panel.width});
      }
    }
  }

  void transform_outputs(const Operands& operands, std::span<const Panel> panels, int64_t first,
                         int64_t count, const Scratch& scratch) const {
    const int64_t width = round_up(channels_of(panels), routines_.lanes);
    blocking_.tiles.for_each(first, count, [&](int64_t index, const WinogradTiles::Tile& tile) {
      routines_.int8->winograd_output[Side / 2 - 1](
          {.planes = &scratch.products[index * product_width_],
           .plane_stride = product_stride_,
           .starts =
               static_cast<const Word*>(operands.packed_weights) + panels.front().widths_before,
           .width = width,
           .sums = scratch.sums.data()});
      for (int64_t row = 0; row < tile.row.outputs; ++row) {
        write_results(
            routines_, operands, problem_.out_channels,
            {.values = &scratch.sums[row * Side * width],
             .stride = width,
             .first_pixel = tile.output_pixel + row * problem_.y.dilation * problem_.x.output,
             .pixels = tile.column.outputs,
             .pixel_step = problem_.x.dilation,
             .first_channel = panels.front().first_output,
             .channels = channels_of(panels)});
      }
    });
  }

  ConvShape problem_;
  const cpu::Routines& routines_;
  WinogradBlocking blocking_;
  int64_t depth_;
  int64_t input_width_;
  int64_t product_width_;
  int64_t input_stride_;
  int64_t product_stride_;
};

double estimate_winograd(const ConvShape& problem, const Choice& choice, int64_t side,
                         int64_t tile_count, const Machine& machine) {
  const int64_t lanes = machine.routines->lanes;
  const int64_t planes = (side + 2) * (side + 2);
  const int64_t depth = depth_in_words(problem.group_inputs(), 2);
  const int64_t width = round_up(problem.out_channels, lanes);
  const int64_t block_width = std::min(width, choice.panel_block * choice.tile_vectors * lanes);
  const auto bytes = [&](int64_t words) {
    return static_cast<double>(planes * words * word_bytes);
  };
  const auto tiles = static_cast<double>(choice.row_block);
  const auto split = static_cast<double>(choice.channel_split);
  const auto passes = static_cast<double>(divide_up(width, block_width));
  const double weights = bytes(depth * width);
  const double inputs = bytes(choice.row_block * round_up(depth * problem.groups, lanes));
  const double products = bytes(choice.row_block * width);
  const double resident = inputs + products / passes;

  const double block =
      static_cast<double>(planes) * product_cycles(problem, choice, choice.row_block, depth,
                                                   pair_cycles(*machine.routines->int8), lanes) +
      3 * (inputs * split + products) / static_cast<double>(lanes * word_bytes) +
      40 * tiles * (split + static_cast<double>(side) * passes) +
      reread_cycles(inputs * (split + passes) + 2 * products, resident + weights / passes / 4,
                    machine) +
      reread_cycles(weights, weights / split + resident, machine);
  return elapsed_cycles(block * static_cast<double>(tile_count) / tiles,
                        divide_up(tile_count, choice.row_block) * choice.channel_split, weights,
                        choice, machine);
}

template <int64_t Side>
std::vector<Candidate> propose_winograd(std::string_view name, const IntegerConv& problem,
                                        const Machine& machine) {
  if (!suits_groups(problem, *machine.routines)) return {};
  constexpr int64_t most_tiles = 96;
  const int64_t tiles = WinogradTiles(problem, Side).count();
  return with_estimates(
      propose_blockings(name, tallest_tiles(machine.routines->int8->multiply_pairs), problem, tiles,
                        most_tiles, machine),
      [&](Choice& choice) {
        choice.panel_block = panels_per_line(choice, machine.routines->lanes);
        return estimate_winograd(problem, choice, Side, tiles, machine);
      });
}

template <int64_t Side>
std::unique_ptr<Kernel> make_winograd(const IntegerConv& problem, const Choice& choice,
                                      const cpu::Routines& routines) {
  if (!has_tile(routines.int8->multiply_pairs, choice) || !suits_groups(problem, routines)) {
    return nullptr;
  }
  return std::make_unique<Winograd<Side>>(problem, choice, routines);
}

template <int64_t Side>
bool winograd_applies(const IntegerConv& problem) {
  return suits_winograd(problem) && is_exact<Side>(problem);
}

}  // namespace

extern const Algorithm<IntegerConv> winograd2_algorithm = {"winograd2", winograd_applies<2>,
                                                           propose_winograd<2>, make_winograd<2>};
extern const Algorithm<IntegerConv> winograd4_algorithm = {"winograd4", winograd_applies<4>,
                                                           propose_winograd<4>, make_winograd<4>};

}  // namespace layerprof::engine::cpu::int8
