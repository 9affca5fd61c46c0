// What both attention kernels know about their heads: where they lie, and which keys each query sees.
#pragma once

#include <vector>

#include "engine/cpu/rows/routines.h"
#include "engine/cpu/rows/steps.h"

namespace layerprof::engine::cpu::rows {

class Heads {
 public:
  // One matrix for each head.
  struct Matrices {
    explicit Matrices(const View& view)
        : offsets(matrix_offsets(view)),
          row_stride(view.strides.end()[-2]),
          column_stride(view.shape.back() > 1 ? view.strides.back() : 1) {}

    int64_t at(int64_t head, int64_t row) const { return offsets[head] + row * row_stride; }

    std::vector<int64_t> offsets;
    int64_t row_stride;
    int64_t column_stride;
  };

  Heads(const Step& step, const cpu::Routines& routines);

  int64_t count() const { return std::ssize(queries.offsets); }
  // Whether the two read the same keys and values.
  bool share_keys(int64_t first, int64_t second) const;

  // The first this many bytes of the shared scratch memory are for what scan_mask() finds.
  int64_t scan_bytes() const;
  void scan_mask(RowStep::Inputs inputs, const Threads& threads) const;
  // If the result is not plain, the mask must be added to the scores.
  Unmasked seen_by(int64_t head, int64_t query, const Threads& threads) const;

  // What a query's weighted sum of values is multiplied by. If that is 0, the result is zeros.
  float final_factor(float sum_of_weights) const;

  const Attend& work;
  Matrices queries;
  Matrices keys;
  Matrices values;
  Matrices outputs;
  std::optional<Matrices> mask;
  int64_t query_count;
  int64_t key_count;
  int64_t depth;
  int64_t value_size;

 private:
  const Attend::Sequence* sequence_of(int64_t head) const;

  const Routines& loops_;
  // Heads often share their mask, and queries their row of it. Each row is scanned once.
  std::vector<int64_t> distinct_masks_;  // Their offsets.
  std::vector<int64_t> mask_of_head_;
  int64_t mask_rows_ = 0;
};

std::unique_ptr<RowStep> make_wide_attention(Heads heads, const Machine& machine);
// Null unless there are only a few queries, and their sizes suit it.
std::unique_ptr<RowStep> make_narrow_attention(const Heads& heads, const Machine& machine);

}  // namespace layerprof::engine::cpu::rows
