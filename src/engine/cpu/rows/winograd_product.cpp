// One-dimensional convolution by Winograd's minimal filtering, with tiles of 4 outputs.
//
// A filter of more than 5 taps is cut into pieces of 4. The tile that the next piece needs is then
// the next tile of the signal, so each tile is transformed once, and the pieces add up inside one
// matrix product for each plane. That takes about half the multiplications of the direct algorithm.
//
// The transforms subtract rows from each other, so one infinity would turn whole tiles into NaNs. A
// block of rows with such an input is computed directly.
#include <algorithm>

#include "engine/cpu/rows/prepared_rows.h"
#include "engine/cpu/rows/products.h"
#include "engine/cpu/rows/winograd_matrices.h"
#include "engine/cpu/winograd_tiles.h"

namespace layerprof::engine::cpu::rows {
namespace {

constexpr int64_t winograd_tiles_in_strip = 6;

struct Pieces {
  explicit Pieces(int64_t all_taps)
      : taps(all_taps <= most_winograd_taps ? all_taps : winograd_outputs),
        count(divide_up(all_taps, taps)),
        planes(taps + winograd_outputs - 1) {}

  int64_t taps;
  int64_t count;
  int64_t planes;
};

class WinogradProduct final : public Kernel {
 public:
  WinogradProduct(const MatrixProduct& problem, const Choice& choice, const cpu::Routines& routines)
      : problem_(problem),
        format_(problem, routines),
        routines_(routines),
        pieces_(problem.window.kernel),
        blocks_(problem, choice, format_.width, winograd_outputs),
        most_tiles_(blocks_.most_rows() / winograd_outputs),
        input_stride_(plane_stride((most_tiles_ + pieces_.count - 1) * problem.depth)),
        product_stride_(plane_stride(most_tiles_ * format_.width)) {}

  // As [panel][plane][piece][input][column]. The last panel is only as many vectors wide as it
  // needs.
  int64_t packed_bytes() const override {
    return round_up(problem_.columns, routines_.lanes) * pieces_.planes * plane_depth() *
           float_bytes;
  }

  void pack(const Weights& weights, void* memory) const override {
    const WinogradMatrices matrices(pieces_.taps);
    std::vector<float> filters(format_.window_depth * format_.width);
    auto* packed = static_cast<float*>(memory);
    for (int64_t column = 0; column < problem_.columns; column += format_.width) {
      const int64_t count = problem_.depth * width_at(column);
      read_float_panel(problem_, weights, column, problem_.depth, width_at(column), routines_,
                       filters.data());
      for (int64_t part = 0; part < pieces_.planes * pieces_.count; ++part, packed += count) {
        const int64_t first = part % pieces_.count * pieces_.taps;
        const int64_t taps = std::min(pieces_.taps, problem_.window.kernel - first);
        std::array<const float*, most_winograd_taps> sources{};
        std::array<float, most_winograd_taps> factors{};
        for (int64_t tap = 0; tap < taps; ++tap) {
          sources[tap] = &filters[(first + tap) * count];
          factors[tap] = static_cast<float>(matrices.filter[part / pieces_.count][tap]);
        }
        routines_.weighted_sum(std::span(sources).first(taps), factors.data(), packed, count);
      }
    }
  }

  int64_t scratch_bytes() const override {
    Carver scratch(nullptr);
    const Operands none;
    const Task task(*this, none, scratch);
    return scratch.bytes();
  }

  bool skips_arithmetic() const override { return true; }

  void run(const Operands& operands, const Threads& threads) const override {
    blocks_.work_through(threads, [&](Worker& worker) {
      Carver scratch(worker.scratch());
      return Task(*this, operands, scratch);
    });
  }

 private:
  int64_t plane_depth() const { return pieces_.count * problem_.depth; }

  int64_t width_at(int64_t column) const {
    return std::min(format_.width, round_up(problem_.columns - column, routines_.lanes));
  }

  // One thread's part of one run.
  class Task {
   public:
    Task(const WinogradProduct& kernel, const Operands& operands, Carver& scratch)
        : kernel_(kernel),
          problem_(kernel.problem_),
          pieces_(kernel.pieces_),
          loops_(*kernel.routines_.rows),
          operands_(operands),
          zeros_(scratch.take<float>(problem_.depth)),
          strip_(scratch.take<float>(winograd_tiles_in_strip * winograd_outputs *
                                     kernel.format_.width)),
          inputs_(scratch.take<float>(pieces_.planes * kernel.input_stride_)),
          products_(scratch.take<float>(pieces_.planes * kernel.product_stride_)),
          plain_rows_(problem_, kernel.format_, kernel.routines_, kernel.blocks_.most_rows(),
                      scratch),
          plain_filter_(scratch.take<float>(problem_.depth * kernel.format_.width)) {
      std::ranges::fill(zeros_, 0.0F);
    }

    void prepare(const RowBlock& block) {
      const WindowAxis& window = problem_.window;
      is_finite_ = loops_.winograd_input[pieces_.taps - fewest_winograd_taps](
          {.signal = static_cast<const float*>(operands_.input) +
                     block.sequence * window.input * problem_.depth,
           .length = window.input,
           .channels = problem_.depth,
           .first = window.start(block.first),
           .step = window.dilation,
           .zeros = zeros_.data(),
           .leak = operands_.rows.leak,
           .tiles = divide_up(block.count, winograd_outputs) + pieces_.count - 1,
           .planes = inputs_.data(),
           .plane_stride = kernel_.input_stride_});
      if (!is_finite_) plain_rows_.prepare(operands_, block);
    }

    void compute(const RowBlock& block, int64_t panel) {
      const int64_t column = panel * kernel_.format_.width;
      const int64_t width = kernel_.width_at(column);
      const float* const weights = static_cast<const float*>(operands_.packed_weights) +
                                   column * pieces_.planes * kernel_.plane_depth();
      const float* const bias = operands_.bias != nullptr ? operands_.bias + column : nullptr;
      if (!is_finite_) return compute_directly(block, column, weights, bias);

      const int64_t tiles = divide_up(block.count, winograd_outputs);
      multiply_planes(weights, width, tiles);
      for (int64_t tile = 0; tile < tiles; tile += winograd_tiles_in_strip) {
        const int64_t row = tile * winograd_outputs;
        const int64_t count = std::min(winograd_tiles_in_strip, tiles - tile);
        loops_.winograd_output[pieces_.taps - fewest_winograd_taps](
            {&products_[tile * width], kernel_.product_stride_, width, count, bias, strip_.data()});
        Results(problem_, operands_, block, row, column)
            .finish(kernel_.routines_,
                    {strip_.data(), width, std::min(count * winograd_outputs, block.count - row),
                     width});
      }
    }

   private:
    const Tiles& tiles_of(int64_t width) const {
      return loops_.floats[width / kernel_.routines_.lanes - 1];
    }

    void multiply_planes(const float* weights, int64_t width, int64_t rows) const {
      const Tiles& tiles = tiles_of(width);
      const int64_t depth = kernel_.plane_depth();
      for (int64_t plane = 0; plane < pieces_.planes; ++plane, weights += depth * width) {
        TileProduct product{
            .rows = reinterpret_cast<const std::byte*>(&inputs_[plane * kernel_.input_stride_]),
            .row_bytes = problem_.depth * float_bytes,
            .depth = depth,
            .panel = reinterpret_cast<const std::byte*>(weights),
            .panel_bytes = width * float_bytes,
            .output = &products_[plane * kernel_.product_stride_],
            .output_stride = width,
            .prefetch = reinterpret_cast<uintptr_t>(weights + depth * width),
            .prefetch_step = divide_up(width * float_bytes, divide_up(rows, tiles.tallest))};
        tiles.multiply(product, rows);
      }
    }

    // A tap's weights are what the algorithm gives for an input of 1 at that tap.
    void compute_directly(const RowBlock& block, int64_t column, const float* weights,
                          const float* bias) {
      const WinogradMatrices matrices(pieces_.taps);
      const int64_t width = kernel_.width_at(column);
      const int64_t count = problem_.depth * width;
      for (int64_t tap = 0; tap < problem_.window.kernel; ++tap) {
        std::array<const float*, WinogradMatrices::most_planes> planes{};
        std::array<float, WinogradMatrices::most_planes> factors{};
        for (int64_t plane = 0; plane < pieces_.planes; ++plane) {
          planes[plane] = weights + (plane * pieces_.count + tap / pieces_.taps) * count;
          factors[plane] = static_cast<float>(matrices.output[plane][0] *
                                              matrices.input[plane][tap % pieces_.taps]);
        }
        kernel_.routines_.weighted_sum(std::span(planes).first(pieces_.planes), factors.data(),
                                       plain_filter_.data(), count);
        TileProduct product{.rows = plain_rows_.window(tap),
                            .row_bytes = plain_rows_.window_bytes(),
                            .depth = problem_.depth,
                            .panel = reinterpret_cast<const std::byte*>(plain_filter_.data()),
                            .panel_bytes = width * float_bytes,
                            .start = tap == 0 ? bias : products_.data(),
                            .start_stride = tap == 0 ? 0 : width,
                            .output = products_.data(),
                            .output_stride = width};
        tiles_of(width).multiply(product, block.count);
      }
      Results(problem_, operands_, block, 0, column)
          .finish(kernel_.routines_, {products_.data(), width, block.count, width});
    }

    const WinogradProduct& kernel_;
    const MatrixProduct& problem_;
    const Pieces& pieces_;
    const Routines& loops_;
    const Operands& operands_;
    std::span<float> zeros_;
    std::span<float> strip_;
    std::span<float> inputs_;    // [plane][tile][input]
    std::span<float> products_;  // [plane][tile][column]
    PreparedRows plain_rows_;
    std::span<float> plain_filter_;
    bool is_finite_ = true;
  };

  MatrixProduct problem_;
  Format format_;
  const cpu::Routines& routines_;
  Pieces pieces_;
  RowBlocks blocks_;
  int64_t most_tiles_;
  int64_t input_stride_;
  int64_t product_stride_;
};

std::vector<Candidate> propose_winograd(std::string_view /*name*/, const MatrixProduct& problem,
                                        const Machine& machine) {
  return vary(usual_winograd_choice(problem, machine), problem, false, machine);
}

std::unique_ptr<Kernel> make_winograd(const MatrixProduct& problem, const Choice& choice,
                                      const cpu::Routines& routines) {
  return std::make_unique<WinogradProduct>(problem, choice, routines);
}

}  // namespace

// With few channels, the transforms cost more than they save.
bool suits_winograd(const MatrixProduct& problem) {
  constexpr int64_t fewest_channels = 16;
  return problem.arithmetic == Arithmetic::f32 && problem.window.stride == 1 &&
         problem.window.kernel >= fewest_winograd_taps &&
         std::min(problem.depth, problem.columns) >= fewest_channels;
}

Choice usual_winograd_choice(const MatrixProduct& problem, const Machine& machine) {
  const Format format(problem, *machine.routines);
  Choice choice{std::string(winograd_algorithm.name), format.tiles->tallest,
                format.width / machine.routines->lanes};
  const int64_t tile_bytes =
      Pieces(problem.window.kernel).planes * (problem.depth + format.width) * float_bytes;
  const int64_t tiles = std::clamp<int64_t>(machine.level2_bytes / 2 / tile_bytes, 48, 96);
  share_among_threads(problem, tiles * winograd_outputs, format.width, machine, choice);
  return choice;
}

const Algorithm<MatrixProduct> winograd_algorithm = {"winograd", suits_winograd, propose_winograd,
                                                     make_winograd};

}  // namespace layerprof::engine::cpu::rows
