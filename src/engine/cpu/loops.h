// Steps without weights, made ready for their shapes: copies, elementwise arithmetic, tables,
// pooling, sums and resampling.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "engine/cpu/formula_loop.h"
#include "engine/cpu/int8/routines.h"
#include "engine/cpu/routines.h"
#include "engine/program.h"
#include "engine/threads.h"

namespace layerprof::engine::cpu {

// The merged axes of some views, with the two innermost handed out as blocks.
class LoopNest {
 public:
  using Axis = LoopAxis;
  static constexpr size_t most_views = Axis::most_views;
  using PerView = std::array<int64_t, most_views>;

  explicit LoopNest(std::span<const View> views);

  // At least two: the last are the blocks' rows and columns.
  std::vector<Axis> axes;

  const Axis& rows() const { return axes[axes.size() - 2]; }
  const Axis& columns() const { return axes.back(); }

  // Calls `work(offsets, rows, columns)` for blocks that cover it, at most `most_columns` wide.
  template <typename Work>
  void for_each_block(const Threads& threads, int64_t most_columns, const Work& work) const;
};

class StridedCopy {
 public:
  StridedCopy(const View& from, const View& to);

  void run(const Routines& routines, const void* from, void* to, const Threads& threads) const;

 private:
  enum class Method { rows, transpose, elements };

  LoopNest nest_;
  bool copies_bytes_;
  Method method_ = Method::elements;
};

class ElementwiseLoop {
 public:
  using Inputs = std::array<const void*, 3>;

  // `step` must outlive it.
  explicit ElementwiseLoop(const Step& step);

  void run(const Routines& routines, const Inputs& inputs, void* output,
           const Threads& threads) const;

 private:
  struct Place {
    const LoopNest::PerView& offsets;
    int64_t rows;
    int64_t columns;
  };

  void add_bytes(const Routines& routines, const Inputs& inputs, void* output,
                 const Place& place) const;
  void compute_in_floats(const Routines& routines, const Inputs& inputs, void* output,
                         const Place& place) const;

  const Step& step_;
  LoopNest nest_;  // Over the output and then the inputs.
  std::optional<int8::Addition> addition_;
};

// A step that is a Formula.
class ChainLoop {
 public:
  // `step` must outlive it.
  explicit ChainLoop(const Step& step);

  void run(const Routines& routines, std::span<const void* const> inputs, void* output,
           const Threads& threads) const;

 private:
  LoopNest nest_;  // Over the output and then the inputs.
  FormulaLoop formula_;
};

void run_pool(const Routines& routines, const Step& step, const void* input, void* output,
              const Threads& threads);

void run_lookup(const Routines& routines, const Step& step, const void* input, void* output,
                const Threads& threads);

void run_sum(const Routines& routines, const Step& step, const void* input, void* output,
             const Threads& threads);

void run_resample(const Routines& routines, const Step& step, const void* input, void* output,
                  const Threads& threads);

}  // namespace layerprof::engine::cpu
