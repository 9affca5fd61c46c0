// How both algorithms for a MatrixProduct cut it into work items, and finish their results.
#pragma once

#include <utility>
#include <vector>

#include "engine/cpu/kernel.h"
#include "engine/problems/matrix_product.h"

namespace layerprof::engine::cpu::rows {

// Output rows of one sequence, a dilation apart. They read input rows that are just as far apart,
// so to a block a dilated window looks like an ordinary one.
struct RowBlock {
  int64_t sequence = 0;
  int64_t first = 0;
  int64_t count = 0;
};

// A work item is a block of rows by a range of panels.
class RowBlocks {
 public:
  // Blocks are a multiple of `unit` long, but for the last.
  RowBlocks(const MatrixProduct& problem, const Choice& choice, int64_t panel_width, int64_t unit);

  int64_t most_rows() const { return most_rows_; }

  // For each of a thread's items: `prepare(block)`, unless it has the rows of the item before, and
  // then `compute(block, panel)` for each of its panels. `begin(worker)` gives these two.
  template <typename Begin>
  void work_through(const Threads& threads, const Begin& begin) const {
    const int64_t blocks = batch_ * steps_ * window_.dilation;
    threads.share(blocks * splits_, [&](Worker& worker) {
      auto task = begin(worker);
      int64_t prepared = -1;
      while (const std::optional<int64_t> item = worker.next_item()) {
        const RowBlock block = block_at(*item / splits_);
        if (block.count <= 0) continue;
        if (std::exchange(prepared, *item / splits_) != *item / splits_) task.prepare(block);
        const int64_t split = *item % splits_;
        for (int64_t panel = panels_ * split / splits_; panel < panels_ * (split + 1) / splits_;
             ++panel) {
          task.compute(block, panel);
        }
      }
    });
  }

 private:
  RowBlock block_at(int64_t index) const;

  WindowAxis window_;
  int64_t batch_;
  int64_t steps_;  // The blocks in one phase of the dilation.
  int64_t most_rows_;
  int64_t panels_;
  int64_t splits_;
};

// Some rows and columns of a block's results.
class Results {
 public:
  Results(const MatrixProduct& problem, const Operands& operands, const RowBlock& block,
          int64_t first_row, int64_t first_column)
      : problem_(problem),
        operands_(operands),
        sequence_(block.sequence),
        row_(block.first + first_row * problem.window.dilation),
        column_(first_column) {}

  float* output() const;
  int64_t output_stride() const { return problem_.columns * problem_.window.dilation; }
  // What the epilogue will read from far away: a residual, or else the output itself.
  Operand wanted() const;

  // Writes the products to the output, through the epilogue. They may lie in the output already.
  void finish(const cpu::Routines& routines, const Block& products) const;

 private:
  Operand operand_of(const RowOperands::Input& input) const;

  const MatrixProduct& problem_;
  const Operands& operands_;
  int64_t sequence_;
  int64_t row_;
  int64_t column_;
};

// The number of rows in a block, and of ranges of panels, that keeps all the threads busy.
void share_among_threads(const MatrixProduct& problem, int64_t most_rows, int64_t panel_width,
                         const Machine& machine, Choice& choice);

// `usual`, and then some choices around it.
std::vector<Candidate> vary(const Choice& usual, const MatrixProduct& problem,
                            bool has_depth_blocks, const Machine& machine);

// A panel of float weights as [tap][padded depth][width], with zeros in the padding.
void read_float_panel(const MatrixProduct& problem, const Weights& weights, int64_t first_column,
                      int64_t padded_depth, int64_t width, const cpu::Routines& routines,
                      float* panel);

// Copies a block from elements that have any strides.
void copy_block(const cpu::Routines& routines, const float* from, int64_t row_stride,
                int64_t column_stride, const Block& to);

}  // namespace layerprof::engine::cpu::rows
