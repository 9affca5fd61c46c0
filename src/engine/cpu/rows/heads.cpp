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

bool Heads::share_keys(int64_t first, int64_t second) const {
  return keys.offsets[first] == keys.offsets[second] &&
         values.offsets[first] == values.offsets[second];
}

int64_t Heads::scan_bytes() const {
  return round_up(std::ssize(distinct_masks_) * mask_rows_ * int64_t{sizeof(Unmasked)},
                  cache_line_bytes);
}

void Heads::scan_mask(RowStep::Inputs inputs, const Threads& threads) const {
  constexpr int64_t item_elements = 16384;
  const int64_t rows = std::ssize(distinct_masks_) * mask_rows_;
  if (rows == 0) return;
  auto* const found = reinterpret_cast<Unmasked*>(threads.shared_scratch);
  const int64_t batch = divide_up(item_elements, key_count);
  threads.for_each(divide_up(rows, batch), [&](int64_t item) {
    for (int64_t row = item * batch; row < std::min(rows, (item + 1) * batch); ++row) {
      const int64_t offset =
          distinct_masks_[row / mask_rows_] + row % mask_rows_ * mask->row_stride;
      found[row] = loops_.find_unmasked(static_cast<const float*>(inputs[3]) + offset, key_count);
    }
  });
}

Heads::Sight Heads::sight_of(int64_t head, const Threads& threads) const {
  Sight sight{work, {key_count}, mask.has_value()};
  if (!work.sequences.empty()) {
    sight.keys = work.sequences[head * std::ssize(work.sequences) / count()];
    sight.keys.keys = std::min(sight.keys.keys, key_count);
  }
  if (mask_rows_ > 0) {
    const auto* const found = reinterpret_cast<const Unmasked*>(threads.shared_scratch);
    sight.scanned = {found + mask_of_head_[head] * mask_rows_, static_cast<size_t>(mask_rows_)};
  }
  return sight;
}

void Heads::select_mask(const float* added, std::span<float> scores) const {
  if (!work.mask_selects) return;
  std::transform(scores.begin(), scores.end(), added, scores.begin(), [](float score, float own) {
    return own <= Attend::absorbing_mask ? own : score;
  });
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
