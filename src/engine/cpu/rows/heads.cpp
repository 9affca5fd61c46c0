#include "engine/cpu/rows/heads.h"

#include <algorithm>
#include <map>

#include "engine/cpu/memory.h"

namespace layerprof::engine::cpu::rows {

Heads::Heads(const Step& step, const cpu::Routines& routines)
    : work(std::get<Attend>(step.work)),
      queries(step.inputs[0]),
      keys(step.inputs[1]),
      values(step.inputs[2]),
      outputs(step.output),
      query_count(step.output.shape.end()[-2]),
      key_count(step.inputs[1].shape.end()[-2]),
      depth(step.inputs[0].shape.back()),
      value_size(step.output.shape.back()),
      loops_(*routines.rows) {
  if (step.inputs.size() < 4) return;
  mask.emplace(step.inputs[3]);
  if (mask->column_stride != 1 || key_count == 0) return;
  mask_rows_ = mask->row_stride == 0 ? 1 : query_count;
  std::map<int64_t, int64_t> known;
  for (const int64_t offset : mask->offsets) {
    const auto [entry, is_new] = known.try_emplace(offset, std::ssize(known));
    if (is_new) distinct_masks_.push_back(offset);
    mask_of_head_.push_back(entry->second);
  }
}

const Attend::Sequence* Heads::sequence_of(int64_t head) const {
  return work.sequences.empty() ? nullptr : &work.sequences[head * std::ssize(work.sequences) / count()];
}

bool Heads::share_keys(int64_t first, int64_t second) const {
  return keys.offsets[first] == keys.offsets[second] && values.offsets[first] == values.offsets[second];
}

int64_t Heads::scan_bytes() const {
  return round_up(std::ssize(distinct_masks_) * mask_rows_ * int64_t{sizeof(Unmasked)}, cache_line_bytes);
}

void Heads::scan_mask(RowStep::Inputs inputs, const Threads& threads) const {
  constexpr int64_t item_elements = 16384;
  const int64_t rows = std::ssize(distinct_masks_) * mask_rows_;
  if (rows == 0) return;
  auto* const found = reinterpret_cast<Unmasked*>(threads.shared_scratch);
  const int64_t batch = divide_up(item_elements, key_count);
  threads.for_each(divide_up(rows, batch), [&](int64_t item) {
    for (int64_t row = item * batch; row < std::min(rows, (item + 1) * batch); ++row) {
      const int64_t offset = distinct_masks_[row / mask_rows_] + row % mask_rows_ * mask->row_stride;
      found[row] = loops_.find_unmasked(static_cast<const float*>(inputs[3]) + offset, key_count);
    }
  });
}

Unmasked Heads::seen_by(int64_t head, int64_t query, const Threads& threads) const {
  int64_t first = 0;
  int64_t end = key_count;
  if (const Attend::Sequence* const sequence = sequence_of(head)) {
    end = std::min(end, sequence->keys);
    if (work.is_causal) end = std::min(end, sequence->first_query + query + 1);
    if (work.is_causal && work.window > 0) first = std::max(first, end - work.window);
  }
  const Unmasked allowed{static_cast<int32_t>(first), static_cast<int32_t>(end), !mask};
  if (mask_rows_ == 0) return allowed;
  const Unmasked& scanned = reinterpret_cast<const Unmasked*>(
      threads.shared_scratch)[mask_of_head_[head] * mask_rows_ + (mask_rows_ > 1 ? query : 0)];
  const Unmasked both{std::max(allowed.first, scanned.first), std::min(allowed.end, scanned.end),
                      scanned.is_plain};
  // If all that it may see is masked, the masked keys share the weight.
  return both.first < both.end ? both : allowed;
}

float Heads::final_factor(float sum_of_weights) const {
  return work.zeroes_invalid_rows && !(sum_of_weights > 0) ? 0 : 1 / sum_of_weights;
}

std::unique_ptr<RowStep> make_attention(const Step& step, const Machine& machine) {
  Heads heads(step, *machine.routines);
  if (std::unique_ptr<RowStep> narrow = make_narrow_attention(heads, machine)) return narrow;
  return make_wide_attention(std::move(heads), machine);
}

}  // namespace layerprof::engine::cpu::rows
