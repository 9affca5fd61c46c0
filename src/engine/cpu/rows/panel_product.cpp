// A MatrixProduct, one panel of weights at a time. The panels lie in memory in the order in which
// they are used, so a single row streams through them once.
#include <algorithm>
#include <bit>

#include "engine/cpu/rows/prepared_rows.h"
#include "engine/cpu/rows/products.h"

namespace layerprof::engine::cpu::rows {
namespace {

// A choice's `panel_block` is a length along the depth, in these units.
constexpr int64_t depth_unit = 64;
// The epilogue follows this many tiles at a time, while their results are in the first-level cache.
constexpr int64_t tiles_in_strip = 4;
// How far ahead a single tile fetches its own weights.
constexpr int64_t streaming_bytes = 4096;

class PanelProduct final : public Kernel {
 public:
  PanelProduct(const MatrixProduct& problem, const Format& format, const Choice& choice,
               const cpu::Routines& routines)
      : problem_(problem),
        format_(format),
        routines_(routines),
        blocks_(problem, choice, format.width, 1),
        // Integer sums are exact only if they stay in their registers.
        chunks_(format.has_float_rows
                    ? std::min(divide_up(format.window_depth, choice.panel_block * depth_unit),
                               format.steps())
                    : 1),
        chunk_steps_(divide_up(format.steps(), chunks_)) {}

  int64_t packed_bytes() const override {
    return divide_up(problem_.columns, format_.width) * format_.panel_bytes();
  }

  void pack(const Weights& weights, void* packed) const override {
    auto* panel = static_cast<std::byte*>(packed);
    for (int64_t column = 0; column < problem_.columns; column += format_.width) {
      pack_panel(problem_, format_, weights, column, routines_, panel);
      panel += format_.panel_bytes();
    }
  }

  int64_t scratch_bytes() const override {
    Carver scratch(nullptr);
    const Operands none;
    const Task task(*this, none, scratch);
    return scratch.bytes();
  }

  void run(const Operands& operands, const Threads& threads) const override {
    blocks_.work_through(threads, [&](Worker& worker) {
      Carver scratch(worker.scratch());
      return Task(*this, operands, scratch);
    });
  }

 private:
  // One thread's part of one run.
  class Task {
   public:
    Task(const PanelProduct& kernel, const Operands& operands, Carver& scratch)
        : kernel_(kernel),
          format_(kernel.format_),
          loops_(*kernel.routines_.rows),
          operands_(operands),
          rows_(kernel.problem_, format_, kernel.routines_, kernel.blocks_.most_rows(), scratch),
          edge_(scratch.take<float>(kernel.blocks_.most_rows() * format_.width)),
          expanded_(scratch.take<float>(
              format_.expand != nullptr ? kernel.chunk_steps_ * format_.step_depth * format_.width
                                        : 0)) {}

    void prepare(const RowBlock& block) { rows_.prepare(operands_, block); }

    void compute(const RowBlock& block, int64_t panel) {
      for (int64_t step = 0; step < format_.steps(); step += kernel_.chunk_steps_) {
        compute_chunk(block, panel, step, std::min(kernel_.chunk_steps_, format_.steps() - step));
      }
    }

   private:
    const std::byte* panel_at(int64_t panel) const {
      return static_cast<const std::byte*>(operands_.packed_weights) +
             panel * format_.panel_bytes();
    }

    // Sets the weights of `product`, and what it fetches. Returns the tiles that suit them.
    const Tiles& choose_weights(const RowBlock& block, int64_t vectors,
                                TileProduct& product) const {
      const int64_t bytes = product.depth * format_.step_bytes;
      product.prefetch = reinterpret_cast<uintptr_t>(product.panel);
      const Tiles* tiles = format_.tiles;
      const bool expands = format_.expand != nullptr && block.count > tiles->tallest;
      if (expands) {
        format_.expand(product, expanded_.data());
        product.panel = reinterpret_cast<const std::byte*>(expanded_.data());
        product.panel_bytes = format_.width * float_bytes;
        product.depth *= format_.step_depth;
      }
      if (expands || kernel_.problem_.arithmetic == Arithmetic::f32)
        tiles = &loops_.floats[vectors - 1];
      const int64_t tile_count = divide_up(block.count, tiles->tallest);
      product.prefetch += tile_count == 1 && !expands ? streaming_bytes : bytes;
      product.prefetch_step = divide_up(bytes, tile_count * product.depth);
      return *tiles;
    }

    void compute_chunk(const RowBlock& block, int64_t panel, int64_t first_step, int64_t steps) {
      const MatrixProduct& problem = kernel_.problem_;
      const int64_t lanes = kernel_.routines_.lanes;
      const int64_t column = panel * format_.width;
      const int64_t columns = std::min(format_.width, problem.columns - column);
      const bool is_last = first_step + steps == format_.steps();
      TileProduct product{.rows = rows_.window(0) + first_step * format_.step_depth * float_bytes,
                          .row_bytes = rows_.window_bytes(),
                          .depth = steps,
                          .panel = panel_at(panel) + first_step * format_.step_bytes,
                          .panel_bytes = format_.step_bytes,
                          .blocks = format_.blocks};
      const Tiles& tiles = choose_weights(block, divide_up(columns, lanes), product);
      const int64_t strips = divide_up(block.count, tiles_in_strip * tiles.tallest);
      const int64_t tile_count = divide_up(block.count, tiles.tallest);
      for (int64_t strip = 0, row = 0; strip < strips; ++strip) {
        const int64_t end =
            block.count * std::min((strip + 1) * tiles_in_strip, tile_count) / tile_count;
        const Results results(problem, operands_, block, row, column);
        // Tiles write whole vectors, which a panel at the edge has no room for.
        const Block sums =
            columns == format_.width
                ? Block{results.output(), results.output_stride(), end - row, columns}
                : Block{&edge_[row * format_.width], format_.width, end - row, columns};
        product.output = sums.data;
        product.output_stride = sums.row_stride;
        product.start = first_step > 0 ? sums.data : bias_at(column);
        product.start_stride = first_step > 0 ? sums.row_stride : 0;
        const Operand wanted = results.wanted();
        product.wanted = is_last || first_step == 0 ? wanted.data : nullptr;
        product.wanted_stride = wanted.row_stride;
        tiles.multiply(product, sums.rows);
        if (is_last) {
          convert_sums(sums, row, panel);
          results.finish(kernel_.routines_, sums);
        }
        row = end;
      }
    }

    const float* bias_at(int64_t column) const {
      return operands_.bias != nullptr ? operands_.bias + column : nullptr;
    }

    void add_excesses(const Block& sums, int64_t first_row, int64_t panel) const {
      const auto* const end = reinterpret_cast<const Excess*>(panel_at(panel + 1));
      for (const Excess excess : std::span(end - format_.most_excesses, end)) {
        if (excess.amount == 0) break;
        for (int64_t row = 0; row < sums.rows; ++row) {
          const auto input = std::to_integer<int>(rows_.window(first_row + row)[excess.position]);
          float& sum = sums.data[row * sums.row_stride + excess.column];
          sum = std::bit_cast<float>(std::bit_cast<uint32_t>(sum) + input * excess.amount);
        }
      }
    }

    void convert_sums(const Block& sums, int64_t row, int64_t panel) const {
      const std::byte* const trailer = panel_at(panel + 1) - format_.trailer_bytes;
      if (kernel_.problem_.arithmetic == Arithmetic::s16) {
        loops_.scale_sums({sums, rows_.scales() + row, reinterpret_cast<const float*>(trailer),
                           bias_at(panel * format_.width)});
      } else if (kernel_.problem_.arithmetic == Arithmetic::u8_s8) {
        add_excesses(sums, row, panel);
        const auto* const terms = reinterpret_cast<const int32_t*>(trailer);
        const auto own = [&](const float* all) {
          return all != nullptr ? all + panel * format_.width : all;
        };
        loops_.correct_sums({sums, terms, static_cast<int32_t>(operands_.rows.range[1]),
                             terms + format_.width, rows_.sums() + row, own(operands_.rows.scales),
                             own(operands_.rows.shifts)});
      }
    }

    const PanelProduct& kernel_;
    const Format& format_;
    const Routines& loops_;
    const Operands& operands_;
    PreparedRows rows_;
    std::span<float> edge_;
    std::span<float> expanded_;
  };

  MatrixProduct problem_;
  Format format_;
  const cpu::Routines& routines_;
  RowBlocks blocks_;
  int64_t chunks_;  // Along the depth.
  int64_t chunk_steps_;
};

bool panels_applies(const MatrixProduct& problem) { return !suits_winograd(problem); }

std::vector<Candidate> propose_panels(std::string_view /*name*/, const MatrixProduct& problem,
                                      const Machine& machine) {
  const Format format(problem, *machine.routines);
  if (format.tiles == nullptr) return {};
  return vary(usual_panel_choice(problem, machine), problem, format.has_float_rows, machine);
}

std::unique_ptr<Kernel> make_panels(const MatrixProduct& problem, const Choice& choice,
                                    const cpu::Routines& routines) {
  const Format format(problem, routines);
  if (format.tiles == nullptr) return nullptr;
  return std::make_unique<PanelProduct>(problem, format, choice, routines);
}

}  // namespace

Choice usual_panel_choice(const MatrixProduct& problem, const Machine& machine) {
  const Format format(problem, *machine.routines);
  Choice choice{std::string(panel_algorithm.name), format.tiles->tallest,
                format.width / machine.routines->lanes};
  // The second-level cache holds a block of rows, a chunk of a panel, and the chunk that follows.
  const int64_t chunk = machine.level2_bytes / 8 / (format.width * float_bytes);
  choice.panel_block = divide_up(std::min(chunk, format.window_depth), depth_unit);
  const int64_t fitting = machine.level2_bytes / 2 / (format.row_bytes * problem.window.stride);
  share_among_threads(problem, std::clamp<int64_t>(fitting, 144, 384), format.width, machine,
                      choice);
  return choice;
}

const Algorithm<MatrixProduct> panel_algorithm = {"panels", panels_applies, propose_panels,
                                                  make_panels};

}  // namespace layerprof::engine::cpu::rows
