// Deformable convolution: the windows of a block of pixels are sampled into scratch memory, and
// multiplied by the weights while they are in the cache.
#include <algorithm>

#include "engine/cpu/estimate.h"
#include "engine/cpu/panels.h"
#include "engine/problems/convolutions.h"

namespace layerprof::engine::cpu {
namespace {

// One after the other, as a matrix's rows, with room for the vector that sampling may overshoot by.
int64_t window_stride(const ConvShape& problem, int64_t lanes) {
  return round_up(problem.taps() * problem.in_channels + lanes, cache_line_bytes / float_bytes);
}

class Deformable final : public Kernel {
 public:
  Deformable(const DeformableConv& problem, const Choice& choice, const Routines& routines)
      : problem_(problem),
        routines_(routines),
        panels_(cut_panels(problem, choice.tile_vectors, routines.lanes)),
        tile_rows_(choice.tile_rows),
        row_block_(std::min({choice.row_block, problem.output_pixels(), most_block_rows})),
        channel_split_(std::min(choice.channel_split, std::ssize(panels_))),
        segments_(problem.groups == 1 ? 1 : problem.taps()),
        window_stride_(window_stride(problem, routines.lanes)),
        tap_rows_(round_up(problem.offset_groups * problem.taps(), routines.lanes)),
        tap_columns_(tap_rows_.size()) {
    for (int64_t sample = 0; sample < std::ssize(tap_rows_); ++sample) {
      const int64_t row = sample % problem.taps() / problem.x.kernel;
      tap_rows_[sample] = static_cast<float>(row * problem.y.dilation);
      tap_columns_[sample] = static_cast<float>(sample % problem.x.kernel * problem.x.dilation);
    }
  }

  int64_t packed_bytes() const override { return total_width(panels_) * depth() * float_bytes; }

  void pack(const Weights& weights, void* memory) const override {
    for (const Panel& panel : panels_) {
      pack_panel(problem_, weights, panel, routines_,
                 static_cast<float*>(memory) + panel.widths_before * depth());
    }
  }

  int64_t scratch_bytes() const override { return carve(nullptr).bytes; }

  void run(const Operands& untyped, const Threads& threads) const override {
    const FloatOperands operands(untyped);
    const int64_t blocks = divide_up(problem_.output_pixels(), row_block_);
    threads.share(blocks * channel_split_, [&](Worker& worker) {
      const Scratch scratch = carve(worker.scratch());
      int64_t sampled = -1;
      while (const std::optional<int64_t> item = worker.next_item()) {
        const int64_t first = *item % blocks * row_block_;
        const int64_t rows = std::min(row_block_, problem_.output_pixels() - first);
        if (first != sampled) sample(operands.input, untyped.deformation, first, rows, scratch);
        sampled = first;
        multiply(operands, scratch, first, rows, share_of(panels_, *item / blocks, channel_split_));
      }
    });
  }

 private:
  static constexpr int64_t most_block_rows = 512;  // Bounds the scratch memory.

  struct Scratch {
    std::span<const float*> sources;  // [row][segment]
    std::span<std::byte> corners;
    std::span<float> windows;
    int64_t bytes;
  };

  int64_t depth() const { return problem_.taps() * problem_.group_inputs(); }

  Scratch carve(std::byte* memory) const {
    Carver carver(memory);
    const Scratch scratch{carver.take<const float*>(row_block_ * segments_),
                          carver.take<std::byte>(std::ssize(tap_rows_) * corner_bytes),
                          carver.take<float>(row_block_ * window_stride_), carver.bytes()};
    for (int64_t index = 0; index < std::ssize(scratch.sources); ++index) {
      scratch.sources[index] = &scratch.windows[index / segments_ * window_stride_ +
                                                index % segments_ * problem_.in_channels];
    }
    return scratch;
  }

  void sample(const float* input, const Deformation& deformation, int64_t first, int64_t count,
              const Scratch& scratch) const {
    const WindowAxis& y = problem_.y;
    const WindowAxis& x = problem_.x;
    for (int64_t pixel = first; pixel < first + count; ++pixel) {
      const int64_t line = pixel / x.output;
      routines_.sample_window(
          {.image = input + line / y.output * y.input * x.input * problem_.in_channels,
           .height = y.input,
           .width = x.input,
           .channels = problem_.in_channels,
           .taps = problem_.taps(),
           .offset_groups = problem_.offset_groups,
           .top = static_cast<float>(y.start(line % y.output)),
           .left = static_cast<float>(x.start(pixel % x.output)),
           .tap_rows = tap_rows_.data(),
           .tap_columns = tap_columns_.data(),
           .offsets = deformation.offsets + pixel * deformation.offset_stride,
           .mask = deformation.mask != nullptr ? deformation.mask + pixel * deformation.mask_stride
                                               : nullptr,
           .corners = scratch.corners.data(),
           .output = &scratch.windows[(pixel - first) * window_stride_]});
    }
  }

  void multiply(const FloatOperands& operands, const Scratch& scratch, int64_t first, int64_t rows,
                std::span<const Panel> panels) const {
    const int64_t stride = problem_.out_channels;
    const RowTiles tiles(rows, tile_rows_);
    for (const Panel& panel : panels) {
      const float* const weights = operands.packed_weights + panel.widths_before * depth();
      const int64_t offset = first * stride + panel.first_output;
      tiles.multiply(routines_.multiply, panel,
                     {.sources = scratch.sources.data(),
                      .source_offset = panel.first_input,
                      .segments = segments_,
                      .depth = depth() / segments_,
                      .weights = weights,
                      .output = operands.output + offset,
                      .output_stride = stride,
                      .columns = panel.columns,
                      .finish = finish_at(operands, offset, panel.first_output)},
                     {weights + panel.width * depth(), panel.width});
    }
    const int64_t channel = panels.front().first_output;
    activate_in_place(
        routines_, *operands.activation, channel,
        {operands.output + first * stride + channel, stride, rows, channels_of(panels)});
  }

  DeformableConv problem_;
  const Routines& routines_;
  std::vector<Panel> panels_;
  int64_t tile_rows_;
  int64_t row_block_;
  int64_t channel_split_;
  int64_t segments_;  // A group's weights skip the other groups' channels after each tap.
  int64_t window_stride_;
  std::vector<float> tap_rows_;
  std::vector<float> tap_columns_;
};

double estimate_deformable(const ConvShape& problem, const Choice& choice, const Machine& machine) {
  constexpr double cycles_per_sampled_vector = 8;
  const int64_t lanes = machine.routines->lanes;
  const int64_t depth = problem.taps() * problem.group_inputs();
  const auto rows = static_cast<double>(choice.row_block);
  const auto split = static_cast<double>(choice.channel_split);
  const auto weights = static_cast<double>(problem.weight_count() * float_bytes);
  const auto panel = static_cast<double>(depth * choice.tile_vectors * lanes * float_bytes);
  const double windows = rows * static_cast<double>(window_stride(problem, lanes) * float_bytes);
  const double block =
      product_cycles(problem, choice, choice.row_block, 1, depth, machine) +
      split * windows / static_cast<double>(lanes * float_bytes) * cycles_per_sampled_vector +
      reread_cycles(windows * weights / panel, windows + panel, machine) +
      reread_cycles(weights, weights / split + windows, machine);
  const int64_t blocks = divide_up(problem.output_pixels(), choice.row_block);
  return elapsed_cycles(block * static_cast<double>(problem.output_pixels()) / rows,
                        blocks * choice.channel_split, weights, choice, machine);
}

std::vector<Candidate> propose_deformable(std::string_view name, const DeformableConv& problem,
                                          const Machine& machine) {
  constexpr int64_t most_rows = 96;
  return with_estimates(
      propose_blockings(name, tallest_tiles(machine.routines->multiply), problem,
                        problem.output_pixels(), most_rows, machine),
      [&](const Choice& choice) { return estimate_deformable(problem, choice, machine); });
}

std::unique_ptr<Kernel> make_deformable(const DeformableConv& problem, const Choice& choice,
                                        const Routines& routines) {
  if (!has_tile(routines.multiply, choice)) return nullptr;
  return std::make_unique<Deformable>(problem, choice, routines);
}

bool deformable_applies(const DeformableConv& /*problem*/) { return true; }

}  // namespace

extern const Algorithm<DeformableConv> deformable_algorithm = {"deformable", deformable_applies,
                                                               propose_deformable, make_deformable};

}  // namespace layerprof::engine::cpu
