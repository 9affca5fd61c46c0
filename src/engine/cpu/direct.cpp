// Convolution as a matrix product whose rows are the windows, read in place through pointers.
#include <algorithm>
#include <cmath>

#include "engine/cpu/estimate.h"
#include "engine/cpu/panels.h"
#include "engine/problems/convolutions.h"
#include "engine/window.h"

namespace layerprof::engine::cpu {
namespace {

// What one segment of a window is.
enum class Segment {
  pixel,      // The channels under one tap.
  kernel_row  // All the taps of one row: longer runs, for an input with few channels.
};

int64_t segment_count(const ConvShape& problem, Segment segment) {
  return segment == Segment::pixel ? problem.taps() : problem.y.kernel;
}

int64_t segment_depth(const ConvShape& problem, Segment segment) {
  return problem.group_inputs() * (segment == Segment::pixel ? 1 : problem.x.kernel);
}

std::vector<float> merge_weights(const Weights& weights, int64_t own_groups,
                                 const ConvShape& merged) {
  const int64_t own_outputs = merged.out_channels / own_groups;
  const int64_t own_weights = merged.in_channels / own_groups * merged.taps();
  const int64_t parts = own_groups / merged.groups;
  std::vector<float> result(merged.weight_count());
  for (int64_t output = 0; output < merged.out_channels; ++output) {
    const int64_t part = output / own_outputs % parts;
    std::copy_n(weights.floats() + output * weights.output_stride, own_weights,
                &result[(output * parts + part) * own_weights]);
  }
  return result;
}

class Direct final : public Kernel {
 public:
  Direct(const ConvShape& problem, const Choice& choice, const Routines& routines, Segment segment)
      : problem_(merge_groups(problem, routines.lanes)),
        own_groups_(problem.groups),
        routines_(routines),
        segment_(segment),
        segments_(segment_count(problem_, segment)),
        depth_(segment_depth(problem_, segment)),
        panels_(cut_panels(problem_, choice.tile_vectors, routines.lanes)),
        tile_rows_(choice.tile_rows),
        row_block_(std::min({choice.row_block, problem.output_pixels(), most_block_rows})),
        channel_split_(std::min(choice.channel_split, std::ssize(panels_))),
        streams_input_(reads_in_order(problem_) &&
                       problem_.weight_count() <= most_resident_weights),
        zeros_(std::max(depth_, problem.in_channels)) {}

  int64_t packed_bytes() const override {
    return total_width(panels_) * segments_ * depth_ * float_bytes;
  }

  void pack(const Weights& weights, void* memory) const override {
    auto* const packed = static_cast<float*>(memory);
    std::vector<float> merged;
    Weights source = weights;
    if (own_groups_ != problem_.groups) {
      merged = merge_weights(weights, own_groups_, problem_);
      source = {merged.data(), problem_.group_inputs() * problem_.taps(), problem_.taps(),
                weights.scale};
    }
    for (const Panel& panel : panels_) {
      pack_panel(problem_, source, panel, routines_, packed + weights_offset(panel));
    }
  }

  int64_t scratch_bytes() const override {
    const int64_t patches = segment_ == Segment::kernel_row ? row_block_ * segments_ * depth_ : 0;
    return table_bytes() + round_up(patches * float_bytes, cache_line_bytes);
  }

  void run(const Operands& untyped, const Threads& threads) const override {
    const FloatOperands operands(untyped);
    const int64_t blocks = divide_up(problem_.output_pixels(), row_block_);
    threads.share(blocks * channel_split_, [&](Worker& worker) {
      auto* const sources = reinterpret_cast<const float**>(worker.scratch());
      auto* const patches = reinterpret_cast<float*>(worker.scratch() + table_bytes());
      int64_t located = -1;
      while (const std::optional<int64_t> item = worker.next_item()) {
        const int64_t first = *item % blocks * row_block_;
        const int64_t rows = std::min(row_block_, problem_.output_pixels() - first);
        if (first != located) locate_windows(operands.input, first, rows, sources, patches);
        located = first;
        multiply_block(operands, sources, first, rows,
                       share_of(panels_, *item / blocks, channel_split_));
      }
    });
  }

 private:
  static constexpr int64_t most_block_rows = 4096;  // Bounds the scratch memory.
  static constexpr int64_t most_resident_weights = 32768;

  int64_t weights_offset(const Panel& panel) const {
    return panel.widths_before * segments_ * depth_;
  }

  int64_t table_bytes() const {
    return round_up(row_block_ * segments_ * int64_t{sizeof(float*)}, cache_line_bytes);
  }

  // Fills `sources` with the segments of `count` output pixels' windows.
  void locate_windows(const float* input, int64_t first, int64_t count, const float** sources,
                      float* patches) const {
    const WindowAxis y = problem_.y;
    const WindowAxis x = problem_.x;
    const int64_t row_floats = x.input * problem_.in_channels;
    // One row of the output at a time.
    while (count > 0) {
      const int64_t line = first / x.output;
      const int64_t column = first % x.output;
      const int64_t pixels = std::min(count, x.output - column);
      const float* const image = input + line / y.output * y.input * row_floats;
      for (int64_t tap = 0; tap < y.kernel; ++tap) {
        const int64_t row = y.start(line % y.output) + tap * y.dilation;
        const float* const row_data = y.contains(row) ? image + row * row_floats : nullptr;
        if (segment_ == Segment::pixel) {
          locate_pixels(row_data, column, pixels, sources + tap * x.kernel);
        } else {
          patches = locate_kernel_rows(row_data, column, pixels, sources + tap, patches);
        }
      }
      sources += pixels * segments_;
      first += pixels;
      count -= pixels;
    }
  }

  // `row` is null in the padding.
  void locate_pixels(const float* row, int64_t first, int64_t count, const float** sources) const {
    const WindowAxis x = problem_.x;
    const int64_t channels = problem_.in_channels;
    const int64_t segments = segments_;
    const float* const zeros = zeros_.data();
    for (int64_t tap = 0; tap < x.kernel; ++tap) {
      int64_t column = x.start(first) + tap * x.dilation;
      for (int64_t pixel = 0; pixel < count; ++pixel, column += x.stride) {
        const bool inside = row != nullptr && x.contains(column);
        sources[pixel * segments + tap] = inside ? row + column * channels : zeros;
      }
    }
  }

  // A row of taps that reaches past the image's side is copied to a patch, padded with zeros.
  // Returns the first patch that is still free.
  float* locate_kernel_rows(const float* row, int64_t first, int64_t count, const float** sources,
                            float* patch) const {
    const WindowAxis x = problem_.x;
    const int64_t channels = problem_.in_channels;
    const int64_t segments = segments_;
    const int64_t last_inside = x.input - x.kernel;
    int64_t column = x.start(first);
    for (const int64_t end = column + count * x.stride; column < end;) {
      if (row == nullptr || column < 0 || column > last_inside) {
        *sources = row == nullptr ? zeros_.data() : fill_patch(row, column, patch);
        patch += depth_;
        sources += segments;
        column += x.stride;
        continue;
      }
      // Most windows are inside the image, so they get a tight loop.
      for (const int64_t stop = std::min(end, last_inside + 1); column < stop; column += x.stride) {
        *sources = row + column * channels;
        sources += segments;
      }
    }
    return patch;
  }

  const float* fill_patch(const float* row, int64_t column, float* patch) const {
    const int64_t channels = problem_.in_channels;
    const int64_t begin = std::max<int64_t>(column, 0);
    const int64_t end = std::min(column + problem_.x.kernel, problem_.x.input);
    std::fill_n(patch, depth_, 0.0F);
    if (begin < end)
      std::copy(row + begin * channels, row + end * channels, patch + (begin - column) * channels);
    return patch;
  }

  // In a panel of merged groups, an input that is not finite meets the other groups' zero weights,
  // and turns their outputs into NaNs. This computes such pixels again, each group by itself. At
  // least one of the panel's two ends is in another group, so only the ends need to be looked at.
  void separate_groups(const FloatOperands& operands, const float* const* sources, int64_t first,
                       int64_t rows, const Panel& panel) const {
    for (int64_t row = 0; row < rows; ++row) {
      const int64_t offset = (first + row) * problem_.out_channels + panel.first_output;
      float* const results = operands.output + offset;
      if (!std::isunordered(results[0], results[panel.columns - 1])) continue;
      const Finish finish = finish_at(operands, offset, panel.first_output);
      for (int64_t column = 0; column < panel.columns; ++column) {
        float sum =
            finish.bias[column] + own_group_sum(operands, sources + row * segments_, panel, column);
        if (finish.residual != nullptr) sum += finish.residual[column];
        results[column] = finish.clamps ? std::min(std::max(sum, finish.low), finish.high) : sum;
      }
    }
  }

  float own_group_sum(const FloatOperands& operands, const float* const* window, const Panel& panel,
                      int64_t column) const {
    const int64_t inputs = problem_.in_channels / own_groups_;
    const int64_t first = column / (problem_.out_channels / own_groups_) * inputs;
    const float* const weights = operands.packed_weights + weights_offset(panel) + column;
    float sum = 0;
    for (int64_t segment = 0; segment < segments_; ++segment) {
      for (int64_t input = first; input < first + inputs; ++input) {
        sum += window[segment][panel.first_input + input] *
               weights[(segment * depth_ + input) * panel.width];
      }
    }
    return sum;
  }

  void multiply_block(const FloatOperands& operands, const float* const* sources, int64_t first,
                      int64_t rows, std::span<const Panel> panels) const {
    const int64_t count = std::ssize(panels);
    const int64_t stride = problem_.out_channels;
    const RowTiles tiles(rows, tile_rows_);
    for (int64_t index = 0; index < count; ++index) {
      const Panel& panel = panels[index];
      const Panel& next = panels[index + 1 < count ? index + 1 : 0];
      const int64_t offset = first * stride + panel.first_output;
      Ahead ahead{operands.packed_weights + weights_offset(next), panel.width};
      if (streams_input_ && first > 0 && first + 2 * rows <= problem_.output_pixels()) {
        const int64_t share = divide_up(rows, count);
        const int64_t pixel = first + rows + std::min(index * share, rows - 1);
        ahead = {operands.input + pixel * depth_, share};
      }
      tiles.multiply(routines_.multiply, panel,
                     {.sources = sources,
                      .source_offset = panel.first_input,
                      .zeros = zeros_.data(),
                      .segments = segments_,
                      .depth = depth_,
                      .weights = operands.packed_weights + weights_offset(panel),
                      .output = operands.output + offset,
                      .output_stride = stride,
                      .columns = panel.columns,
                      .finish = finish_at(operands, offset, panel.first_output)},
                     ahead);
      if (own_groups_ != problem_.groups) separate_groups(operands, sources, first, rows, panel);
    }
    const int64_t channel = panels.front().first_output;
    activate_in_place(
        routines_, *operands.activation, channel,
        {operands.output + first * stride + channel, stride, rows, channels_of(panels)});
  }

  ConvShape problem_;  // With its groups merged.
  int64_t own_groups_;
  const Routines& routines_;
  Segment segment_;
  int64_t segments_;
  int64_t depth_;
  std::vector<Panel> panels_;
  int64_t tile_rows_;
  int64_t row_block_;
  int64_t channel_split_;
  // Whether the weights stay in the cache. If so, the next block's input is prefetched instead.
  bool streams_input_;
  std::vector<float> zeros_;  // What a segment in the padding points to.
};

// The share of the taps along an axis that are computed: those for which any of a run of `together`
// outputs reads inside the image.
double live_share(const WindowAxis& axis, int64_t together) {
  int64_t live = 0;
  for (int64_t tap = 0; tap < axis.kernel; ++tap) {
    const auto [first, end] = outputs_inside(axis, tap, tap, {0, axis.output});
    if (first < end) live += std::min(end - first + together - 1, axis.output);
  }
  return static_cast<double>(live) / static_cast<double>(axis.kernel * axis.output);
}

double estimate_direct(const ConvShape& problem, const Choice& choice, Segment segment,
                       const Machine& machine) {
  const int64_t lanes = machine.routines->lanes;
  const int64_t segments = segment_count(problem, segment);
  const int64_t depth = segment_depth(problem, segment);
  const int64_t block_count = divide_up(problem.output_pixels(), choice.row_block);
  const auto bytes = [](int64_t floats) { return static_cast<double>(floats * float_bytes); };

  const auto split = static_cast<double>(choice.channel_split);
  const double weights = bytes(problem.weight_count());
  const double panel = bytes(segments * depth * choice.tile_vectors * lanes);
  const double panels = std::max(weights / panel, 1.0);
  const int64_t pixels_read = std::min(problem.taps(), 2 * problem.y.stride * problem.x.stride);
  const double inputs = bytes(choice.row_block * pixels_read * problem.in_channels);
  const double outputs = bytes(choice.row_block * problem.out_channels) / split;
  const auto tiles = static_cast<double>(divide_up(choice.row_block, choice.tile_rows));
  const double image = bytes(problem.input_pixels() * problem.in_channels);

  const double live = live_share(problem.y, 1) *
                      (segment == Segment::pixel ? live_share(problem.x, choice.tile_rows) : 1);
  const double block =
      live * product_cycles(problem, choice, choice.row_block, segments, depth, machine) +
      2 * split * static_cast<double>(choice.row_block * segments) +
      reread_cycles(live * weights * (tiles - 1), panel, machine) +
      reread_cycles(inputs * panels / static_cast<double>(problem.groups), inputs + panel,
                    machine) +
      reread_cycles(live * weights, weights / split + inputs + outputs, machine) +
      // A block's outputs are written a panel at a time, which the prefetcher does not follow.
      reread_cycles(4 * outputs * split, outputs, machine);
  const double cycles =
      block * static_cast<double>(problem.output_pixels()) / static_cast<double>(choice.row_block) +
      reread_cycles(image * (split - 1), 4 * image, machine);
  return elapsed_cycles(cycles, block_count * choice.channel_split, weights, choice, machine);
}

template <Segment Kind>
std::vector<Candidate> propose_direct(std::string_view name, const FloatConv& problem,
                                      const Machine& machine) {
  constexpr int64_t most_rows = 512;
  const ConvShape merged = merge_groups(problem, machine.routines->lanes);
  return with_estimates(
      propose_blockings(name, tallest_tiles(machine.routines->multiply), problem,
                        problem.output_pixels(), most_rows, machine),
      [&](const Choice& choice) { return estimate_direct(merged, choice, Kind, machine); });
}

template <Segment Kind>
std::unique_ptr<Kernel> make_direct(const FloatConv& problem, const Choice& choice,
                                    const Routines& routines) {
  if (!has_tile(routines.multiply, choice)) return nullptr;
  return std::make_unique<Direct>(problem, choice, routines, Kind);
}

bool is_pointwise(const FloatConv& problem) { return problem.taps() == 1; }

bool has_window(const FloatConv& problem) { return problem.taps() > 1; }

bool has_few_channels(const FloatConv& problem) {
  constexpr int64_t most_channels = 32;
  return problem.x.kernel > 1 && problem.x.dilation == 1 && problem.groups == 1 &&
         problem.in_channels <= most_channels;
}

}  // namespace

extern const Algorithm<FloatConv> pointwise_algorithm = {
    "pointwise", is_pointwise, propose_direct<Segment::pixel>, make_direct<Segment::pixel>};
extern const Algorithm<FloatConv> direct_algorithm = {
    "direct", has_window, propose_direct<Segment::pixel>, make_direct<Segment::pixel>};
extern const Algorithm<FloatConv> few_channel_algorithm = {"fewchannel", has_few_channels,
                                                           propose_direct<Segment::kernel_row>,
                                                           make_direct<Segment::kernel_row>};

}  // namespace layerprof::engine::cpu
