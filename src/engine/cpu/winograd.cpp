// 3x3 convolution by Winograd's minimal filtering (Lavin and Gray, 2016). A tile of m x m outputs
// takes (m + 2)^2 multiplications for each pair of channels, in place of 9 m^2. Each of those
// (m + 2)^2 "planes" is a matrix product of tiles by channels. A block of tiles goes through the
// input transform, the products and the output transform while it is in the cache.
//
// The transforms subtract pixels from each other, so one infinity would turn a whole tile into
// NaNs. If the input holds a value that is not finite, the direct algorithm computes the result
// again.
#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>

#include "engine/cpu/candidates.h"
#include "engine/cpu/estimate.h"
#include "engine/cpu/panels.h"
#include "engine/cpu/winograd_tiles.h"
#include "engine/problems/convolutions.h"

namespace layerprof::engine::cpu {
namespace {

using FilterRow = std::array<double, 3>;

// G, for the points and the scaling that routines/winograd.h uses.
std::vector<FilterRow> filter_transform(int64_t side) {
  if (side == 2) return {{1, 0, 0}, {0.5, 0.5, 0.5}, {0.5, -0.5, 0.5}, {0, 0, 1}};
  const auto at = [](double point, double scale) {
    return FilterRow{scale, scale * point, scale * point * point};
  };
  if (side == 4) {
    const double a = winograd4_points[0];
    const double b = winograd4_points[1];
    const double scale_a = 1 / (2 * a * a * (a * a - b * b));
    const double scale_b = 1 / (2 * b * b * (b * b - a * a));
    return {at(0, 1 / (a * a * b * b)),
            at(a, scale_a),
            at(-a, scale_a),
            at(b, scale_b),
            at(-b, scale_b),
            {0, 0, 1}};
  }
  return {at(0, 1),         at(1, -2.0 / 9),    at(-1, -2.0 / 9),    at(2, 1.0 / 90),
          at(-2, 1.0 / 90), at(0.5, 32.0 / 45), at(-0.5, 32.0 / 45), {0, 0, 1}};
}

class Winograd final : public Kernel {
 public:
  Winograd(const ConvShape& problem, const Choice& choice, const Routines& routines, int64_t side)
      : problem_(problem),
        routines_(routines),
        tile_vectors_(choice.tile_vectors),
        side_(side),
        planes_((side + 2) * (side + 2)),
        blocking_(problem, choice, routines.lanes, side),
        in_place_(blocking_.panel_block == std::ssize(blocking_.panels) &&
                  blocking_.channel_split == 1),
        input_width_(round_up(problem.in_channels, routines.lanes)),
        product_width_(std::min(total_width(blocking_.panels),
                                blocking_.panel_block * blocking_.panels.front().width)),
        input_stride_(plane_stride(blocking_.tile_block *
                                   std::max(input_width_, in_place_ ? product_width_ : 0))),
        product_stride_(in_place_ ? input_stride_
                                  : plane_stride(blocking_.tile_block * product_width_)) {}

  // As [panel][plane][input channel][width].
  int64_t packed_bytes() const override {
    return total_width(blocking_.panels) * planes_ * problem_.group_inputs() * float_bytes;
  }

  void pack(const Weights& weights, void* memory) const override {
    auto* const packed = static_cast<float*>(memory);
    const std::vector<FilterRow> transform = filter_transform(side_);
    std::vector<float> filters(9 * problem_.group_inputs() * blocking_.panels.front().width);
    for (const Panel& panel : blocking_.panels) {
      pack_panel(problem_, weights, panel, routines_, filters.data());
      const int64_t count = problem_.group_inputs() * panel.width;
      for (int64_t plane = 0; plane < planes_; ++plane) {
        std::array<const float*, 9> taps{};
        std::array<float, 9> factors{};
        size_t used = 0;
        for (int64_t tap = 0; tap < 9; ++tap) {
          const double factor =
              transform[plane / (side_ + 2)][tap / 3] * transform[plane % (side_ + 2)][tap % 3];
          if (factor == 0) continue;
          taps[used] = filters.data() + tap * count;
          factors[used++] = static_cast<float>(factor);
        }
        routines_.weighted_sum({taps.data(), used}, factors.data(),
                               packed + weights_offset(panel, plane), count);
      }
    }
  }

  int64_t scratch_bytes() const override {
    return table_bytes() + (product_floats() + planes_ * input_stride_) * float_bytes;
  }

  bool skips_arithmetic() const override { return true; }

  void run(const Operands& untyped, const Threads& threads) const override {
    const FloatOperands operands(untyped);
    std::atomic<bool> is_finite = true;
    threads.share(blocking_.item_count(), [&](Worker& worker) {
      const Scratch scratch = carve(worker.scratch());
      blocking_.work_through(
          worker,
          [&](int64_t first, int64_t count) {
            transform_inputs(operands.input, first, count, scratch);
          },
          [&](int64_t first, int64_t count, std::span<const Panel> panels, const Panel& next) {
            multiply(operands.packed_weights, panels, next, count, scratch);
            if (!had_finite_inputs(panels, count, scratch)) is_finite = false;
            transform_outputs(operands, panels, first, count, scratch);
          });
    });
    if (!is_finite) run_direct(untyped, threads);
  }

 private:
  struct Scratch {
    const float** sources;  // Each tile's row of the first plane of `inputs`.
    float* products;        // [plane][tile][output channel]
    float* inputs;          // [plane][tile][input channel]
  };

  int64_t weights_offset(const Panel& panel, int64_t plane) const {
    return (panel.widths_before * planes_ + plane * panel.width) * problem_.group_inputs();
  }

  int64_t table_bytes() const {
    return round_up(blocking_.tile_block * int64_t{sizeof(float*)}, cache_line_bytes);
  }

  // In place, each plane's product overwrites the inputs of the plane before, which are no longer
  // needed and are still in the cache. That halves the working set.
  int64_t product_floats() const { return (in_place_ ? 1 : planes_) * product_stride_; }

  Scratch carve(std::byte* memory) const {
    auto* const products = reinterpret_cast<float*>(memory + table_bytes());
    const Scratch scratch{reinterpret_cast<const float**>(memory), products,
                          products + product_floats()};
    for (int64_t tile = 0; tile < blocking_.tile_block; ++tile) {
      scratch.sources[tile] = scratch.inputs + tile * input_width_;
    }
    return scratch;
  }

  void transform_inputs(const float* input, int64_t first, int64_t count,
                        const Scratch& scratch) const {
    const WindowAxis& y = problem_.y;
    const WindowAxis& x = problem_.x;
    const int64_t channels = problem_.in_channels;
    blocking_.tiles.for_each(first, count, [&](int64_t index, const WinogradTiles::Tile& tile) {
      routines_.winograd_input[side_ / 2 - 1]({.image = input,
                                               .origin = tile.input_pixel * channels,
                                               .row_step = y.dilation * x.input * channels,
                                               .column_step = x.dilation * channels,
                                               .row_mask = tile.row.input_mask,
                                               .column_mask = tile.column.input_mask,
                                               .channels = channels,
                                               .planes = scratch.inputs + index * input_width_,
                                               .plane_stride = input_stride_});
    });
  }

  void multiply(const float* weights, std::span<const Panel> panels, const Panel& next_panel,
                int64_t count, const Scratch& scratch) const {
    const RowTiles tiles(count, blocking_.tile_rows);
    for (int64_t plane = 0; plane < planes_; ++plane) {
      for (const Panel& panel : panels) {
        const int64_t next = &panel != &panels.back() ? weights_offset((&panel)[1], plane)
                             : plane + 1 < planes_    ? weights_offset(panels.front(), plane + 1)
                                                      : weights_offset(next_panel, 0);
        const int64_t column = panel.widths_before - panels.front().widths_before;
        tiles.multiply(routines_.multiply, panel,
                       {.sources = scratch.sources,
                        .source_offset = plane * input_stride_ + panel.first_input,
                        .segments = 1,
                        .depth = problem_.group_inputs(),
                        .weights = weights + weights_offset(panel, plane),
                        .output = scratch.products + plane * product_stride_ + column,
                        .output_stride = product_width_,
                        .columns = panel.width},
                       {weights + next, panel.width});
      }
    }
  }

  // A product sums over all of a group's input channels, so the group's first output channel is
  // enough to look at. In each direction, the first, second and last planes cover all of a tile.
  bool had_finite_inputs(std::span<const Panel> panels, int64_t count,
                         const Scratch& scratch) const {
    const int64_t size = side_ + 2;
    for (const Panel& panel : panels) {
      if (panel.first_output % problem_.group_outputs() != 0) continue;
      const float* const first =
          scratch.products + (panel.widths_before - panels.front().widths_before);
      for (int64_t tile = 0; tile < count; ++tile) {
        const auto sum_of_row = [&](int64_t row) {
          const float* const planes = first + tile * product_width_ + row * size * product_stride_;
          return planes[0] + planes[product_stride_] + planes[(size - 1) * product_stride_];
        };
        if (!std::isfinite(sum_of_row(0) + sum_of_row(1) + sum_of_row(size - 1))) return false;
      }
    }
    return true;
  }

  // The inverse of pack(). It writes [panel][tap][input channel][width], as the direct kernel has
  // it.
  void unpack(const float* packed, float* filters) const {
    const std::vector<FilterRow> transform = filter_transform(side_);
    // For each tap of a one-dimensional filter, the transformed values that give it.
    using Terms = std::vector<std::pair<int64_t, double>>;
    const double odd = 0.5 / transform[1][1];
    const std::array<Terms, 3> inverse = {Terms{{0, 1 / transform[0][0]}},
                                          Terms{{1, odd}, {2, -odd}}, Terms{{side_ + 1, 1.0}}};
    for (const Panel& panel : blocking_.panels) {
      const int64_t count = problem_.group_inputs() * panel.width;
      for (int64_t tap = 0; tap < 9; ++tap, filters += count) {
        std::vector<const float*> planes;
        std::vector<float> factors;
        for (const auto& [row, row_factor] : inverse[tap / 3]) {
          for (const auto& [column, column_factor] : inverse[tap % 3]) {
            planes.push_back(packed + weights_offset(panel, row * (side_ + 2) + column));
            factors.push_back(static_cast<float>(row_factor * column_factor));
          }
        }
        routines_.weighted_sum(planes, factors.data(), filters, count);
      }
    }
  }

  // It is rarely needed, so it allocates its own weights and scratch memory.
  void run_direct(Operands operands, Threads threads) const {
    constexpr int64_t row_block = 48;
    const std::unique_ptr<Kernel> direct = make_kernel(
        FloatConv{problem_}, {"direct", blocking_.tile_rows, tile_vectors_, row_block}, routines_);
    const Memory filters(direct->packed_bytes() + buffer_slack_bytes);
    unpack(static_cast<const float*>(operands.packed_weights), filters.floats());
    const Memory scratch(threads.count * direct->scratch_bytes());
    operands.packed_weights = filters.bytes();
    threads.scratch = scratch.bytes();
    threads.scratch_bytes = direct->scratch_bytes();
    direct->run(operands, threads);
  }

  void transform_outputs(const FloatOperands& operands, std::span<const Panel> panels,
                         int64_t first, int64_t count, const Scratch& scratch) const {
    const WindowAxis& y = problem_.y;
    const WindowAxis& x = problem_.x;
    const int64_t channel = panels.front().first_output;
    const int64_t channels = channels_of(panels);
    const int64_t row_step = y.dilation * x.output * problem_.out_channels;
    const int64_t column_step = x.dilation * problem_.out_channels;
    blocking_.tiles.for_each(first, count, [&](int64_t index, const WinogradTiles::Tile& tile) {
      const int64_t offset = tile.output_pixel * problem_.out_channels + channel;
      routines_.winograd_output[side_ / 2 - 1]({.planes = scratch.products + index * product_width_,
                                                .plane_stride = product_stride_,
                                                .output = operands.output + offset,
                                                .row_step = row_step,
                                                .column_step = column_step,
                                                .rows = tile.row.outputs,
                                                .columns = tile.column.outputs,
                                                .channels = channels,
                                                .finish = finish_at(operands, offset, channel)});
      for (int64_t row = 0; row < tile.row.outputs; ++row) {
        activate_in_place(routines_, *operands.activation, channel,
                          {operands.output + offset + row * row_step, column_step,
                           tile.column.outputs, channels});
      }
    });
  }

  ConvShape problem_;
  const Routines& routines_;
  int64_t tile_vectors_;
  int64_t side_;
  int64_t planes_;
  WinogradBlocking blocking_;
  bool in_place_;
  int64_t input_width_;
  int64_t product_width_;
  int64_t input_stride_;
  int64_t product_stride_;
};

double estimate_winograd(const ConvShape& problem, const Choice& choice, int64_t side,
                         int64_t tile_count, const Machine& machine) {
  const int64_t lanes = machine.routines->lanes;
  const int64_t planes = (side + 2) * (side + 2);
  const int64_t block_count = divide_up(tile_count, choice.row_block);
  const int64_t width = round_up(problem.out_channels, lanes);
  const int64_t block_width =
      std::min(width, choice.panel_block * std::min(choice.tile_vectors * lanes,
                                                    round_up(problem.group_outputs(), lanes)));
  const auto bytes = [&](int64_t floats) {
    return static_cast<double>(planes * floats * float_bytes);
  };

  const double weights = bytes(problem.group_inputs() * width);
  const double inputs = bytes(choice.row_block * round_up(problem.in_channels, lanes));
  const double products = bytes(choice.row_block * block_width);
  const auto passes =
      static_cast<double>(std::max(divide_up(width, block_width), choice.channel_split));
  const double pass_weights = weights / passes;
  const bool in_place = passes == 1;
  const double resident = in_place ? std::max(inputs, products) : inputs + products;
  const double all_products = bytes(choice.row_block * width);
  // A thread keeps its transformed inputs if the next range of channels has the same tiles.
  const auto transforms = static_cast<double>(
      block_count == 1 ? std::min<int64_t>(choice.channel_split, machine.threads)
                       : choice.channel_split);
  const double cycles_per_byte = (side == 6 ? 3.0 : 2.5) / static_cast<double>(lanes * float_bytes);

  const double block =
      static_cast<double>(planes) *
          product_cycles(problem, choice, choice.row_block, 1, problem.group_inputs(), machine) +
      (inputs * transforms + all_products) * cycles_per_byte +
      60 * static_cast<double>(choice.row_block) * (transforms + passes) +
      reread_cycles(inputs * (transforms + passes) + 2 * all_products, resident + pass_weights / 4,
                    machine) +
      reread_cycles(weights, weights / static_cast<double>(choice.channel_split) + resident,
                    machine);
  const double cycles =
      block * static_cast<double>(tile_count) / static_cast<double>(choice.row_block);
  return elapsed_cycles(cycles, block_count * choice.channel_split, weights, choice, machine);
}

template <int64_t Side>
std::vector<Candidate> propose_winograd(std::string_view name, const FloatConv& problem,
                                        const Machine& machine) {
  if (!has_adjacent_products(problem, *machine.routines)) return {};
  constexpr int64_t most_tiles = 96;
  const int64_t tiles = WinogradTiles(problem, Side).count();
  // F(6,3) has several times the rounding error of F(4,3). Used in a few early layers of ResNet-50,
  // it triples the error of the whole network. That is worthwhile only for a clear saving.
  constexpr double most_share = 0.85;
  const bool is_last_resort =
      Side == 6 && static_cast<double>(64 * tiles) >
                       most_share * static_cast<double>(36 * WinogradTiles(problem, 4).count());
  std::vector<Candidate> candidates;
  for (Choice choice : propose_blockings(name, tallest_tiles(machine.routines->multiply), problem,
                                         tiles, most_tiles, machine)) {
    const int64_t panels =
        problem.groups *
        divide_up(problem.group_outputs(), choice.tile_vectors * machine.routines->lanes);
    const int64_t most_panels = divide_up(panels, choice.channel_split);
    for (const int64_t panel_block : {int64_t{2}, int64_t{4}, panels}) {
      choice.panel_block = std::min(panel_block, most_panels);
      candidates.push_back(
          {choice, estimate_winograd(problem, choice, Side, tiles, machine), is_last_resort});
      if (choice.panel_block == most_panels) break;
    }
  }
  return candidates;
}

template <int64_t Side>
std::unique_ptr<Kernel> make_winograd(const FloatConv& problem, const Choice& choice,
                                      const Routines& routines) {
  if (!has_tile(routines.multiply, choice) || !has_adjacent_products(problem, routines))
    return nullptr;
  return std::make_unique<Winograd>(problem, choice, routines, Side);
}

bool winograd_applies(const FloatConv& problem) { return suits_winograd(problem); }

}  // namespace

extern const Algorithm<FloatConv> winograd2_algorithm = {"winograd2", winograd_applies,
                                                         propose_winograd<2>, make_winograd<2>};
extern const Algorithm<FloatConv> winograd4_algorithm = {"winograd4", winograd_applies,
                                                         propose_winograd<4>, make_winograd<4>};
extern const Algorithm<FloatConv> winograd6_algorithm = {"winograd6", winograd_applies,
                                                         propose_winograd<6>, make_winograd<6>};

}  // namespace layerprof::engine::cpu
