// Integer convolution as a matrix product. The windows of a block of pixels are gathered into rows
// of words, multiplied by a few panels of weights, and the sums requantised while in the cache.
// "direct" multiplies pairs of 16-bit values, and "dot" quads of bytes.
#include <algorithm>

#include "engine/cpu/estimate.h"
#include "engine/cpu/int8/requantisation.h"
#include "engine/cpu/int8/weights.h"
#include "engine/cpu/int8/window_rows.h"
#include "engine/problems/convolutions.h"

namespace layerprof::engine::cpu::int8 {
namespace {

// Values in a word.
constexpr int64_t pairs = 2;
constexpr int64_t quads = 4;

// Where quads can saturate, a block is multiplied in pairs if more than one word in this many would
// have to be set aside.
constexpr int64_t words_per_set_aside = 8;

const TileTable<MultiplyTiles>& tiles_for(const Routines& routines, int64_t per_word) {
  return per_word == quads ? routines.multiply_quads : routines.multiply_pairs;
}

int64_t window_depth(const ConvShape& problem, int64_t per_word) {
  return depth_in_words(problem.taps() * problem.group_inputs(), per_word);
}

class Direct final : public Kernel {
 public:
  Direct(const ConvShape& problem, const Choice& choice, const cpu::Routines& routines,
         int64_t per_word)
      : own_problem_(problem),
        problem_(merge_groups(problem, routines.lanes)),
        routines_(routines),
        per_word_(per_word),
        can_saturate_(per_word == quads && routines.int8->set_aside != nullptr),
        depth_(window_depth(problem_, per_word)),
        panels_(cut_panels(problem_, choice.tile_vectors, routines.lanes)),
        tile_rows_(choice.tile_rows),
        row_block_(std::min({choice.row_block, problem.output_pixels(), most_block_rows})),
        panel_block_(std::min(choice.panel_block, std::ssize(panels_) / problem_.groups)),
        channel_split_(std::min(choice.channel_split, std::ssize(panels_))),
        sum_stride_(panel_block_ * panels_.front().width) {}

  // The starts, and then [panel][depth][width].
  int64_t packed_bytes() const override {
    return (start_words(total_width(panels_)) + total_width(panels_) * depth_) * word_bytes;
  }

  void pack(const Weights& weights, void* memory) const override {
    auto* const packed = static_cast<Word*>(memory);
    Filter filter(own_problem_, weights);
    for (const Panel& panel : panels_) {
      for (int64_t column = 0; column < panel.columns; ++column) {
        const int64_t channel = panel.first_output + column;
        filter.read(channel);
        packed[panel.widths_before + column] =
            filter.start(per_word_ == quads ? routines_.int8->quad_centre : 0);
        Word* const first = packed + weights_offset(panel) + column;
        if (per_word_ == quads) {
          place_filter<int8_t>(filter, channel, panel, first);
        } else {
          place_filter<int16_t>(filter, channel, panel, first);
        }
      }
    }
  }

  int64_t scratch_bytes() const override { return carve(nullptr).bytes; }

  void run(const Operands& operands, const Threads& threads) const override {
    const int64_t blocks = divide_up(problem_.output_pixels(), row_block_);
    threads.share(blocks * channel_split_, [&](Worker& worker) {
      const Scratch scratch = carve(worker.scratch());
      std::ranges::fill(scratch.padding, operands.requantisation->input_zero);
      Gathered gathered;
      while (const std::optional<int64_t> item = worker.next_item()) {
        const int64_t first = *item % blocks * row_block_;
        std::span<const Panel> rest = share_of(panels_, *item / blocks, channel_split_);
        const Panel& again = rest.front();
        while (!rest.empty()) {
          const int64_t group = rest.front().first_input / problem_.group_inputs();
          if (first != gathered.first || group != gathered.group) {
            gathered = gather(operands, first, group, scratch);
          }
          size_t count = std::min<size_t>(panel_block_, rest.size());
          while (rest[count - 1].first_input != rest.front().first_input) --count;
          multiply(operands, gathered, rest.first(count), count < rest.size() ? rest[count] : again,
                   scratch);
          rest = rest.subspan(count);
        }
      }
    });
  }

 private:
  static constexpr int64_t most_block_rows = 1024;  // Bounds the scratch memory.

  struct Scratch {
    std::span<uint8_t> padding;
    std::span<Word> rows;
    std::span<int32_t> sums;
    std::span<SetAside> set_aside;
    std::span<Word> widened_panel;
    int64_t bytes;
  };

  // The windows that a worker's scratch memory holds.
  struct Gathered {
    int64_t first = -1;
    int64_t rows = 0;
    int64_t group = 0;
    int64_t per_word = pairs;
    std::span<const SetAside> set_aside;
  };

  template <typename Value>
  void place_filter(const Filter& filter, int64_t channel, const Panel& panel, Word* column) const {
    const int64_t inputs = own_problem_.group_inputs();
    const int64_t width = panel.width;
    // Its own group's inputs are some of the merged group's.
    int64_t first = channel / own_problem_.group_outputs() * inputs - panel.first_input;
    for (int64_t tap = 0; tap < problem_.taps(); ++tap, first += problem_.group_inputs()) {
      for (int64_t input = 0; input < inputs; ++input) {
        place_weight<Value>(column, width, first + input, filter.at(input, tap));
      }
    }
  }

  int64_t weights_offset(const Panel& panel) const {
    return start_words(total_width(panels_)) + panel.widths_before * depth_;
  }

  int64_t depth_at(int64_t per_word) const { return depth_ * per_word_ / per_word; }

  int64_t row_stride(int64_t per_word) const {
    return round_up(depth_at(per_word), routines_.lanes) + routines_.lanes;
  }

  Scratch carve(std::byte* memory) const {
    Carver carver(memory);
    const int64_t spare_depth = can_saturate_ ? depth_ : 0;
    return {carver.take<uint8_t>(problem_.group_inputs() + buffer_slack_bytes),
            carver.take<Word>(row_block_ * row_stride(can_saturate_ ? pairs : per_word_)),
            carver.take<int32_t>(row_block_ * sum_stride_),
            carver.take<SetAside>(row_block_ * spare_depth / words_per_set_aside),
            carver.take<Word>(2 * spare_depth * panels_.front().width),
            carver.bytes()};
  }

  Gathered gather(const Operands& operands, int64_t first, int64_t group,
                  const Scratch& scratch) const {
    const Routines& routines = *routines_.int8;
    const int64_t rows = std::min(row_block_, problem_.output_pixels() - first);
    const auto gather_as = [&](int64_t per_word) {
      WindowRows{.problem = problem_,
                 .input = static_cast<const uint8_t*>(operands.input),
                 .padding = scratch.padding.data(),
                 .gather = per_word == quads ? routines.gather_quads : routines.gather_pairs,
                 .value_bytes = word_bytes / per_word,
                 .rows = scratch.rows.data(),
                 .stride = row_stride(per_word)}
          .fill(group, first, rows);
      return Gathered{first, rows, group, per_word};
    };
    Gathered gathered = gather_as(per_word_);
    if (!can_saturate_) return gathered;
    const int64_t count = routines.set_aside({scratch.rows.data(), row_stride(quads), rows, depth_},
                                             scratch.set_aside);
    if (count < 0) return gather_as(pairs);
    gathered.set_aside = scratch.set_aside.first(count);
    return gathered;
  }

  // `panels` are of one group, and `after` is the one that is likely to follow them.
  void multiply(const Operands& operands, const Gathered& gathered, std::span<const Panel> panels,
                const Panel& after, const Scratch& scratch) const {
    const Routines& routines = *routines_.int8;
    const auto* const packed = static_cast<const Word*>(operands.packed_weights);
    const RowTiles tiles(gathered.rows, tile_rows_);
    for (const Panel& panel : panels) {
      const Panel& next = &panel != &panels.back() ? (&panel)[1] : after;
      PanelProduct product{
          .inputs = scratch.rows.data(),
          .input_stride = row_stride(gathered.per_word),
          .depth = depth_at(gathered.per_word),
          .weights = packed + weights_offset(panel),
          .starts = packed + panel.widths_before,
          .sums = scratch.sums.data() + (panel.widths_before - panels.front().widths_before),
          .sum_stride = sum_stride_};
      if (gathered.per_word != per_word_) {
        routines.widen_panel(product.weights, depth_, panel.vectors, scratch.widened_panel.data());
        product.weights = scratch.widened_panel.data();
      }
      tiles.multiply(tiles_for(routines, gathered.per_word), panel, product,
                     {packed + weights_offset(next), panel.width * gathered.per_word / per_word_});
      if (!gathered.set_aside.empty()) {
        routines.add_set_aside(gathered.set_aside, product, panel.vectors);
      }
    }
    write_results(routines_, operands, problem_.out_channels,
                  {.values = scratch.sums.data(),
                   .stride = sum_stride_,
                   .first_pixel = gathered.first,
                   .pixels = gathered.rows,
                   .pixel_step = 1,
                   .first_channel = panels.front().first_output,
                   .channels = channels_of(panels)});
  }

  ConvShape own_problem_;
  ConvShape problem_;  // With its groups merged.
  const cpu::Routines& routines_;
  int64_t per_word_;
  bool can_saturate_;
  int64_t depth_;
  std::vector<Panel> panels_;
  int64_t tile_rows_;
  int64_t row_block_;
  int64_t panel_block_;
  int64_t channel_split_;
  int64_t sum_stride_;
};

double estimate_direct(const ConvShape& problem, const Choice& choice, int64_t per_word,
                       const Machine& machine) {
  const Routines& routines = *machine.routines->int8;
  const int64_t lanes = machine.routines->lanes;
  const int64_t depth = window_depth(problem, per_word);
  double cycles = per_word == quads ? quad_cycles(routines) : pair_cycles(routines);
  // With so few channels the input is probably a picture, whose large bytes would saturate.
  if (per_word == quads && routines.set_aside != nullptr && problem.in_channels <= 4) {
    cycles = 2.2 * pair_cycles(routines);
  }
  const auto bytes = [](int64_t words) { return static_cast<double>(words * word_bytes); };
  const auto rows = static_cast<double>(choice.row_block);
  const auto split = static_cast<double>(choice.channel_split);
  const double weights = bytes(depth * problem.out_channels);
  const double panel = bytes(depth * choice.tile_vectors * lanes);
  const double inputs = bytes(choice.row_block * depth);
  const double sums = bytes(choice.row_block * choice.panel_block * choice.tile_vectors * lanes);
  const double outputs = rows * static_cast<double>(problem.out_channels);
  const double gathering =
      std::max(split, static_cast<double>(problem.groups)) *
      (2 * inputs / bytes(lanes) + 3 * rows * static_cast<double>(problem.y.kernel));

  const double block = product_cycles(problem, choice, choice.row_block, depth, cycles, lanes) +
                       gathering + 3 * outputs / static_cast<double>(lanes) +
                       reread_cycles(inputs * weights / panel, inputs + panel + sums, machine) +
                       reread_cycles(8 * outputs, inputs + panel + sums, machine) +
                       reread_cycles(weights, weights / split + inputs + outputs, machine);
  const int64_t blocks = divide_up(problem.output_pixels(), choice.row_block);
  return elapsed_cycles(block * static_cast<double>(problem.output_pixels()) / rows,
                        blocks * choice.channel_split, weights, choice, machine);
}

template <int64_t PerWord>
std::vector<Candidate> propose_direct(std::string_view name, const IntegerConv& problem,
                                      const Machine& machine) {
  constexpr int64_t most_rows = 256;
  const int64_t lanes = machine.routines->lanes;
  const ConvShape merged = merge_groups(problem, lanes);
  return with_estimates(
      propose_blockings(name, tallest_tiles(tiles_for(*machine.routines->int8, PerWord)), merged,
                        problem.output_pixels(), most_rows, machine),
      [&](Choice& choice) {
        choice.panel_block = panels_per_line(choice, lanes);
        return estimate_direct(merged, choice, PerWord, machine);
      });
}

template <int64_t PerWord>
std::unique_ptr<Kernel> make_direct(const IntegerConv& problem, const Choice& choice,
                                    const cpu::Routines& routines) {
  if (!has_tile(tiles_for(*routines.int8, PerWord), choice)) return nullptr;
  return std::make_unique<Direct>(problem, choice, routines, PerWord);
}

bool always(const IntegerConv& /*problem*/) { return true; }

bool has_byte_weights(const IntegerConv& problem) { return !problem.has_wide_weights; }

}  // namespace

extern const Algorithm<IntegerConv> direct_algorithm = {"direct", always, propose_direct<pairs>,
                                                        make_direct<pairs>};
extern const Algorithm<IntegerConv> dot_algorithm = {"dot", has_byte_weights, propose_direct<quads>,
                                                     make_direct<quads>};

}  // namespace layerprof::engine::cpu::int8
