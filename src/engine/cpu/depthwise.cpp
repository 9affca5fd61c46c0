// Convolution in which each channel has a filter of its own.
#include <algorithm>

#include "engine/cpu/panels.h"
#include "engine/problems/convolutions.h"
#include "engine/window.h"

namespace layerprof::engine::cpu {
namespace {

class DepthwiseConvolution final : public Kernel {
 public:
  DepthwiseConvolution(const ConvShape& problem, const Choice& choice, const Routines& routines)
      : problem_(problem),
        routines_(routines),
        routine_(routines.depthwise(problem.x, choice.tile_rows)),
        run_length_(choice.tile_rows),
        line_block_(choice.row_block) {}

  int64_t packed_bytes() const override {
    return round_up(problem_.out_channels, routines_.lanes) * problem_.taps() * float_bytes;
  }

  void pack(const Weights& weights, void* memory) const override {
    auto* const packed = static_cast<float*>(memory);
    const int64_t lanes = routines_.lanes;
    const int64_t taps = problem_.taps();
    for (int64_t channel = 0; channel < problem_.out_channels; ++channel) {
      for (int64_t tap = 0; tap < taps; ++tap) {
        packed[(channel / lanes * taps + tap) * lanes + channel % lanes] =
            weights.floats()[channel * weights.output_stride + tap] * weights.scale;
      }
    }
  }

  // A block's lines advance together, one run at a time, so that the input rows which they share
  // are read from the first-level cache.
  void run(const Operands& untyped, const Threads& threads) const override {
    const FloatOperands operands(untyped);
    const int64_t lines = problem_.batch * problem_.y.output;
    threads.for_each(divide_up(lines, line_block_), [&](int64_t block) {
      const int64_t end = std::min(lines, (block + 1) * line_block_);
      for (int64_t column = 0; column < problem_.x.output; column += run_length_) {
        for (int64_t line = block * line_block_; line < end; ++line) {
          convolve_run(operands, line, column);
        }
      }
    });
  }

 private:
  void convolve_run(const FloatOperands& operands, int64_t line, int64_t column) const {
    const WindowAxis& y = problem_.y;
    const WindowAxis& x = problem_.x;
    const int64_t channels = problem_.out_channels;
    const TapRange taps = taps_inside(y, line % y.output);
    const int64_t row = line / y.output * y.input + taps.first_position;
    const int64_t offset = (line * x.output + column) * channels;
    const int64_t outputs = std::min(run_length_, x.output - column);
    routine_({.image = operands.input,
              .origin = (row * x.input + x.start(column)) * channels,
              .row_step = y.dilation * x.input * channels,
              .kernel_rows = taps.count,
              .x = &x,
              .first_column = x.start(column),
              .weights = operands.packed_weights + taps.first_tap * x.kernel * routines_.lanes,
              .weight_stride = problem_.taps() * routines_.lanes,
              .channels = channels,
              .output = operands.output + offset,
              .outputs = outputs,
              .finish = finish_at(operands, offset, 0)});
    activate_in_place(routines_, *operands.activation, 0,
                      {operands.output + offset, channels, outputs, channels});
  }

  ConvShape problem_;
  const Routines& routines_;
  Depthwise routine_;
  int64_t run_length_;
  int64_t line_block_;
};

bool depthwise_applies(const FloatConv& problem) { return problem.is_depthwise(); }

std::vector<Candidate> propose_depthwise(std::string_view name, const FloatConv& problem,
                                         const Machine& machine) {
  const int64_t lines = problem.batch * problem.y.output;
  const int64_t vectors = divide_up(problem.out_channels, machine.routines->lanes);
  std::vector<Candidate> candidates;
  for (const int64_t run_length : {7, 8}) {
    const int64_t line_cycles =
        round_up(problem.x.output, run_length) * vectors * (problem.taps() + 2);
    for (const int64_t block : {1, 2, 4, 7, 14}) {
      if (block > lines) break;
      const int64_t turns = divide_up(divide_up(lines, block), machine.threads);
      candidates.push_back({{std::string(name), run_length, 1, block, 1, 1},
                            static_cast<double>(turns * block * line_cycles)});
    }
  }
  return candidates;
}

std::unique_ptr<Kernel> make_depthwise(const FloatConv& problem, const Choice& choice,
                                       const Routines& routines) {
  if ((choice.tile_rows != 7 && choice.tile_rows != 8) || choice.tile_vectors != 1) return nullptr;
  return std::make_unique<DepthwiseConvolution>(problem, choice, routines);
}

}  // namespace

extern const Algorithm<FloatConv> depthwise_algorithm = {"depthwise", depthwise_applies,
                                                         propose_depthwise, make_depthwise};

}  // namespace layerprof::engine::cpu
