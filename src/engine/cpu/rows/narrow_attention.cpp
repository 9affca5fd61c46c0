// Attention for a few queries, as in a decode step. Its time goes to reading the cache, so the
// heads that share their keys are computed together, and the keys are divided among the threads.
// Each part of the keys gives a maximum, a sum and a weighted sum of values, which are then
// combined.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "engine/cpu/rows/heads.h"
#include "engine/cpu/rows/row_blocks.h"

namespace layerprof::engine::cpu::rows {
namespace {

constexpr int64_t most_queries = 4;
constexpr int64_t most_rows = 32;
constexpr int64_t longest_part = 512;
// Fewer elements of keys than this are not worth handing to another thread.
constexpr int64_t least_shared_elements = 8192;
constexpr float minus_infinity = -std::numeric_limits<float>::infinity();

class NarrowAttention final : public RowStep {
 public:
  NarrowAttention(const Heads& heads, const Machine& machine)
      : heads_(heads), routines_(*machine.routines), loops_(*routines_.rows) {
    for (int64_t head = 0; head < heads.count(); ++head) {
      const bool joins = head > 0 && heads.share_keys(head - 1, head) &&
                         (groups_.back().heads + 1) * heads.query_count <= most_rows;
      if (!joins) groups_.push_back({head, 0});
      ++groups_.back().heads;
    }
    int64_t keys = heads.work.sequences.empty() ? heads.key_count : 1;
    for (const Attend::Sequence& sequence : heads.work.sequences)
      keys = std::max(keys, sequence.keys);
    const int64_t groups = std::ssize(groups_);
    is_shared_ = groups * keys * heads.depth >= least_shared_elements;
    const int64_t evening =
        is_shared_ ? machine.threads / std::gcd<int64_t>(groups, machine.threads) : 1;
    parts_ = round_up(divide_up(std::max<int64_t>(keys, 1), longest_part), evening);
  }

  std::string_view name() const override { return "decode_attention"; }

  int64_t scratch_bytes() const override {
    return most_rows * (heads_.depth + longest_part) * float_bytes;
  }

  int64_t shared_scratch_bytes() const override {
    return heads_.scan_bytes() +
           heads_.count() * heads_.query_count * parts_ * part_floats() * float_bytes;
  }

  void run(Inputs inputs, void* output, const Threads& threads) const override {
    heads_.scan_mask(inputs, threads);
    Threads workers = threads;
    if (!is_shared_) workers.count = 1;
    workers.share(std::ssize(groups_) * parts_, [&](Worker& worker) {
      while (const std::optional<int64_t> item = worker.next_item()) {
        attend(groups_[*item / parts_], *item % parts_, inputs,
               reinterpret_cast<float*>(worker.scratch()), threads);
      }
    });
    const int64_t rows = heads_.count() * heads_.query_count;
    const int64_t batch = divide_up(2 * least_shared_elements, parts_ * part_floats());
    threads.for_each(divide_up(rows, batch), [&](int64_t item) {
      for (int64_t row = item * batch; row < std::min(rows, (item + 1) * batch); ++row) {
        combine(parts_of(row, threads),
                static_cast<float*>(output) +
                    heads_.outputs.at(row / heads_.query_count, row % heads_.query_count));
      }
    });
  }

 private:
  struct Group {
    int64_t first_head;
    int64_t heads;
  };

  // A part's weighted sum of values, then its maximum and its sum, in whole cache lines.
  int64_t part_floats() const {
    return round_up(heads_.value_size + 2, cache_line_bytes / float_bytes);
  }

  float* parts_of(int64_t row, const Threads& threads) const {
    return reinterpret_cast<float*>(threads.shared_scratch + heads_.scan_bytes()) +
           row * parts_ * part_floats();
  }

  void attend(const Group& group, int64_t part, Inputs inputs, float* scratch,
              const Threads& threads) const {
    const int64_t rows = group.heads * heads_.query_count;
    const auto head_of = [&](int64_t row) { return group.first_head + row / heads_.query_count; };
    std::array<Unmasked, most_rows> seen;
    int64_t begin = heads_.key_count;
    int64_t end = 0;
    for (int64_t row = 0; row < rows; ++row) {
      const int64_t query = row % heads_.query_count;
      seen[row] = heads_.sight_of(head_of(row), threads)(query);
      begin = std::min<int64_t>(begin, seen[row].first);
      end = std::max<int64_t>(end, seen[row].end);
      routines_.elementwise(Elementwise::Kind::multiply,
                            {{{floats(inputs[0]) + heads_.queries.at(head_of(row), query)},
                              {&heads_.work.scale, 0, true}}},
                            {scratch + row * heads_.depth, 0, 1, heads_.depth});
    }
    const int64_t all_keys = std::max<int64_t>(end - begin, 0);
    const int64_t first = begin + all_keys * part / parts_;
    const int64_t count = begin + all_keys * (part + 1) / parts_ - first;

    const Block scores{scratch + most_rows * heads_.depth, longest_part, rows, count};
    loops_.score_keys(scratch, heads_.depth,
                      floats(inputs[1]) + heads_.keys.at(group.first_head, first),
                      heads_.keys.row_stride, scores);
    float* const results =
        parts_of(group.first_head * heads_.query_count, threads) + part * part_floats();
    const int64_t results_stride = parts_ * part_floats();
    for (int64_t row = 0; row < rows; ++row) {
      float* const own = scores.data + row * scores.row_stride;
      if (!seen[row].is_plain) {
        const float* const mask =
            floats(inputs[3]) + heads_.mask->at(head_of(row), row % heads_.query_count);
        routines_.elementwise(Elementwise::Kind::add, {{{own}, {mask + first}}},
                              {own, 0, 1, count});
        heads_.select_mask(mask + first, {own, own + count});
      }
      const auto within = [&](int64_t key) {
        return own + std::clamp<int64_t>(key - first, 0, count);
      };
      std::fill(own, within(seen[row].first), minus_infinity);
      std::fill(within(seen[row].end), own + count, minus_infinity);
      const auto [maximum, sum] = loops_.exponentiate(own, count, own);
      results[row * results_stride + heads_.value_size] = maximum;
      results[row * results_stride + heads_.value_size + 1] = sum;
    }
    sum_values(scores, floats(inputs[2]) + heads_.values.at(group.first_head, first), results,
               results_stride);
  }

  void sum_values(const Block& weights, const float* values, float* results,
                  int64_t results_stride) const {
    constexpr int64_t rows_ahead = 16;
    const int64_t width = loops_.panel_vectors * routines_.lanes;
    const int64_t row_bytes = heads_.values.row_stride * float_bytes;
    for (int64_t column = 0; column < heads_.value_size; column += width) {
      TileProduct product{
          .rows = reinterpret_cast<const std::byte*>(weights.data),
          .row_bytes = weights.row_stride * float_bytes,
          .depth = weights.columns,
          .panel = reinterpret_cast<const std::byte*>(values + column),
          .panel_bytes = row_bytes,
          .output = results + column,
          .output_stride = results_stride,
          .prefetch = reinterpret_cast<uintptr_t>(values + column) + rows_ahead * row_bytes,
          .prefetch_step = row_bytes};
      const int64_t vectors = std::min(width, heads_.value_size - column) / routines_.lanes;
      loops_.floats[vectors - 1].multiply(product, weights.rows);
    }
  }

  void combine(const float* parts, float* output) const {
    const int64_t size = heads_.value_size;
    float maximum = minus_infinity;
    for (int64_t part = 0; part < parts_; ++part)
      maximum = std::max(maximum, parts[part * part_floats() + size]);
    float sum = 0;
    std::fill_n(output, size, 0.0F);
    for (int64_t part = 0; part < parts_; ++part, parts += part_floats()) {
      const float factor = parts[size] == maximum ? 1 : std::exp(parts[size] - maximum);
      sum += factor * parts[size + 1];
      for (int64_t at = 0; at < size; ++at) output[at] += factor * parts[at];
    }
    const float factor = heads_.final_factor(sum);
    for (int64_t at = 0; at < size; ++at) output[at] = factor == 0 ? 0 : output[at] * factor;
  }

  Heads heads_;
  const cpu::Routines& routines_;
  const Routines& loops_;
  std::vector<Group> groups_;
  int64_t parts_ = 1;
  bool is_shared_ = false;
};

}  // namespace

std::unique_ptr<RowStep> make_narrow_attention(const Heads& heads, const Machine& machine) {
  const int64_t lanes = machine.routines->lanes;
  const bool suits = heads.query_count <= most_queries && heads.depth % lanes == 0 &&
                     heads.value_size % lanes == 0 && heads.queries.column_stride == 1 &&
                     heads.keys.column_stride == 1 && heads.values.column_stride == 1 &&
                     (!heads.mask || heads.mask->column_stride == 1);
  return suits ? std::make_unique<NarrowAttention>(heads, machine) : nullptr;
}

}  // namespace layerprof::engine::cpu::rows
