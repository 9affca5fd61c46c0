// Integer convolution in which each channel has a filter of its own.
#include <algorithm>

#include "engine/cpu/int8/requantisation.h"
#include "engine/cpu/int8/weights.h"
#include "engine/problems/convolutions.h"
#include "engine/window.h"

namespace layerprof::engine::cpu::int8 {
namespace {

class Depthwise final : public Kernel {
 public:
  Depthwise(const ConvShape& problem, const Choice& choice, const cpu::Routines& routines)
      : problem_(problem),
        routines_(routines),
        width_(round_up(problem.out_channels, 2 * routines.lanes)),
        pairs_(divide_up(problem.taps(), 2)),
        run_length_(std::min(choice.tile_rows, problem.x.output)),
        line_block_(choice.row_block),
        inside_(outputs_inside(problem.x, 0, problem.x.kernel - 1, {0, problem.x.output})) {}

  int64_t packed_bytes() const override {
    return (start_words(width_) + width_ * pairs_) * word_bytes;
  }

  void pack(const Weights& weights, void* memory) const override {
    auto* const packed = static_cast<Word*>(memory);
    const int64_t chunk = 2 * routines_.lanes;
    Filter filter(problem_, weights);
    for (int64_t channel = 0; channel < problem_.out_channels; ++channel) {
      filter.read(channel);
      packed[channel] = filter.start(0);
      Word* const column =
          packed + start_words(width_) + channel / chunk * chunk * pairs_ + channel % chunk;
      for (int64_t tap = 0; tap < problem_.taps(); ++tap) {
        place_weight<int16_t>(column, chunk, tap, filter.at(0, tap));
      }
    }
  }

  int64_t scratch_bytes() const override { return carve(nullptr).bytes; }

  void run(const Operands& operands, const Threads& threads) const override {
    const int64_t lines = problem_.batch * problem_.y.output;
    threads.share(divide_up(lines, line_block_), [&](Worker& worker) {
      const Scratch scratch = carve(worker.scratch());
      std::ranges::fill(scratch.padding, operands.requantisation->input_zero);
      scratch.taps.back() = scratch.padding.data();  // An odd tap's partner has no weight.
      while (const std::optional<int64_t> block = worker.next_item()) {
        const int64_t end = std::min(lines, (*block + 1) * line_block_);
        for (int64_t line = *block * line_block_; line < end; ++line) {
          convolve_line(operands, line, scratch);
        }
      }
    });
  }

 private:
  struct Scratch {
    std::span<uint8_t> padding;  // As long as a run.
    std::span<const uint8_t*> taps;
    std::span<int32_t> sums;
    int64_t bytes;
  };

  int64_t pixel_step() const { return problem_.x.stride * problem_.in_channels; }

  Scratch carve(std::byte* memory) const {
    Carver carver(memory);
    return {carver.take<uint8_t>((run_length_ - 1) * pixel_step() + width_),
            carver.take<const uint8_t*>(2 * pairs_), carver.take<int32_t>(run_length_ * width_),
            carver.bytes()};
  }

  // An output whose window sticks out of the image's side is a run of its own.
  void convolve_line(const Operands& operands, int64_t line, const Scratch& scratch) const {
    const auto* const packed = static_cast<const Word*>(operands.packed_weights);
    for (int64_t column = 0, pixels = 0; column < problem_.x.output; column += pixels) {
      const bool is_inside = column >= inside_.begin && column < inside_.end;
      pixels = is_inside ? std::min(run_length_, inside_.end - column) : 1;
      locate_taps(static_cast<const uint8_t*>(operands.input), line, column, scratch);
      routines_.int8->depthwise({.taps = scratch.taps,
                                 .pixel_step = pixel_step(),
                                 .pixels = pixels,
                                 .weights = packed + start_words(width_),
                                 .starts = packed,
                                 .width = width_,
                                 .sums = scratch.sums.data()});
      write_results(routines_, operands, problem_.out_channels,
                    {.values = scratch.sums.data(),
                     .stride = width_,
                     .first_pixel = line * problem_.x.output + column,
                     .pixels = pixels,
                     .pixel_step = 1,
                     .first_channel = 0,
                     .channels = problem_.out_channels});
    }
  }

  void locate_taps(const uint8_t* input, int64_t line, int64_t output,
                   const Scratch& scratch) const {
    const WindowAxis& y = problem_.y;
    const WindowAxis& x = problem_.x;
    const int64_t top = line / y.output * y.input;
    auto tap = scratch.taps.begin();
    for (int64_t down = 0, row = y.start(line % y.output); down < y.kernel;
         ++down, row += y.dilation) {
      for (int64_t across = 0; across < x.kernel; ++across) {
        const int64_t column = x.start(output) + across * x.dilation;
        *tap++ = y.contains(row) && x.contains(column)
                     ? input + ((top + row) * x.input + column) * problem_.in_channels
                     : scratch.padding.data();
      }
    }
  }

  ConvShape problem_;
  const cpu::Routines& routines_;
  int64_t width_;
  int64_t pairs_;
  int64_t run_length_;
  int64_t line_block_;
  OutputRange inside_;
};

bool depthwise_applies(const IntegerConv& problem) { return problem.is_depthwise(); }

// A choice's tile is a run of pixels by two vectors of channels. Its sums should stay in the
// first-level cache.
std::vector<Candidate> propose_depthwise(std::string_view name, const IntegerConv& problem,
                                         const Machine& machine) {
  constexpr int64_t run_cycles = 100;
  const int64_t lines = problem.batch * problem.y.output;
  const int64_t vectors = divide_up(problem.out_channels, machine.routines->lanes);
  std::vector<Candidate> candidates;
  for (const int64_t run_length : {4, 8, 16, 32, 64}) {
    const int64_t sum_bytes = run_length * problem.out_channels * word_bytes;
    const int64_t vector_cycles =
        problem.taps() / 2 + (sum_bytes > machine.level1_bytes / 2 ? 4 : 3);
    const int64_t line_cycles = problem.x.output * vectors * vector_cycles +
                                divide_up(problem.x.output, run_length) * run_cycles;
    for (const int64_t block : {1, 2, 4}) {
      const int64_t turns = divide_up(divide_up(lines, block), machine.threads);
      candidates.push_back({{std::string(name), run_length, 2, block, 1, 1},
                            static_cast<double>(turns * block * line_cycles)});
    }
    if (run_length >= problem.x.output) break;
  }
  return candidates;
}

std::unique_ptr<Kernel> make_depthwise(const IntegerConv& problem, const Choice& choice,
                                       const cpu::Routines& routines) {
  if (choice.tile_vectors != 2) return nullptr;
  return std::make_unique<Depthwise>(problem, choice, routines);
}

}  // namespace

extern const Algorithm<IntegerConv> depthwise_algorithm = {"depthwise", depthwise_applies,
                                                           propose_depthwise, make_depthwise};

}  // namespace layerprof::engine::cpu::int8
