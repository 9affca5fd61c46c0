// What both attention kernels know about their heads: where they lie, and which keys each query
// sees.
#pragma once

#include <algorithm>
#include <optional>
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

  // The keys that each query of one head sees.
  struct Sight {
    // If the result is not plain, the mask must be added to the scores.
    Unmasked operator()(int64_t query) const {
      int64_t first = 0;
      int64_t end = keys.keys;
      if (work.is_causal) end = std::min(end, keys.first_query + query + 1);
      if (work.is_causal && work.window > 0) first = std::max(first, end - work.window);
      const Unmasked allowed{static_cast<int32_t>(first), static_cast<int32_t>(end), !has_mask};
      if (scanned.empty()) return allowed;
      const Unmasked& own = scanned[scanned.size() > 1 ? query : 0];
      const Unmasked both{std::max(allowed.first, own.first), std::min(allowed.end, own.end),
                          own.is_plain};
      // If all that it may see is masked, the masked keys share the weight.
      return both.first < both.end ? both : allowed;
    }

    const Attend& work;
    Attend::Sequence keys;
    bool has_mask;
    std::span<const Unmasked> scanned;  // For each query, or one for all.
  };

  Heads(const Step& step, const cpu::Routines& routines);

  int64_t count() const { return std::ssize(queries.offsets); }
  // Whether the two read the same keys and values.
  bool share_keys(int64_t first, int64_t second) const;

  // The first this many bytes of the shared scratch memory are for what scan_mask() finds.
  int64_t scan_bytes() const;
  void scan_mask(RowStep::Inputs inputs, const Threads& threads) const;
  Sight sight_of(int64_t head, const Threads& threads) const;

  // Puts back the parts of the mask that replace their scores, after it has been added to them.
  void select_mask(const float* added, std::span<float> scores) const;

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
