// Attention for many queries. A block of queries lies across the lanes of a few vectors, and goes
// through the keys a block at a time, with a running maximum and sum (Dao and others, 2022).
//
// So the softmax needs no sums across lanes, and keys and values are read where they lie.
#include <algorithm>
#include <limits>

#include "engine/cpu/rows/heads.h"
#include "engine/cpu/rows/row_blocks.h"

namespace layerprof::engine::cpu::rows {
namespace {

// The scores of a block, the queries and their results stay in the first-level cache.
constexpr int64_t block_keys = 72;

const std::byte* bytes_at(const float* data) { return reinterpret_cast<const std::byte*>(data); }

class WideAttention final : public RowStep {
 public:
  WideAttention(Heads heads, const Machine& machine)
      : heads_(std::move(heads)),
        routines_(*machine.routines),
        loops_(*routines_.rows),
        vectors_(divide_up(heads_.query_count, routines_.lanes)),
        blocks_(divide_up(vectors_, loops_.panel_vectors)) {}

  std::string_view name() const override { return "attention"; }
  int64_t scratch_bytes() const override { return carve(nullptr).bytes; }
  int64_t shared_scratch_bytes() const override { return heads_.scan_bytes(); }

  void run(Inputs inputs, void* output, const Threads& threads) const override {
    heads_.scan_mask(inputs, threads);
    threads.share(heads_.count() * blocks_, [&](Worker& worker) {
      const Scratch scratch = carve(worker.scratch());
      while (const std::optional<int64_t> item = worker.next_item()) {
        if (*item + 1 < heads_.count() * blocks_) {
          const Queries next = queries_of(*item + 1);
          fetch_rows(floats(inputs[0]), heads_.queries, next.head, next.first, next.count,
                     heads_.depth);
        }
        attend(queries_of(*item), inputs, static_cast<float*>(output), scratch, threads);
      }
    });
  }

 private:
  struct Queries {
    int64_t head;
    int64_t first;
    int64_t count;
    int64_t width;  // `count` in whole vectors.
  };

  // Each has one column for each query.
  struct Scratch {
    float* queries;
    float* results;
    float* scores;
    float* mask;
    float* maxima;
    float* sums;
    float* factors;
    int32_t* starts;
    int32_t* ends;
    int64_t bytes;
  };

  // The keys that any of the queries sees, and those that all of them see.
  struct Seen {
    Unmasked by_any{std::numeric_limits<int32_t>::max(), 0, true};
    Unmasked by_all{0, std::numeric_limits<int32_t>::max()};
  };

  // Later queries of a causal head see more keys. They go first, so that the threads end together.
  Queries queries_of(int64_t item) const {
    const int64_t block = blocks_ - 1 - item % blocks_;
    const int64_t first = vectors_ * block / blocks_ * routines_.lanes;
    const int64_t end = vectors_ * (block + 1) / blocks_ * routines_.lanes;
    return {item / blocks_, first, std::min(end, heads_.query_count) - first, end - first};
  }

  // A head's rows lie far apart, which the hardware does not prefetch.
  static void fetch_rows(const float* data, const Heads::Matrices& matrices, int64_t head,
                         int64_t first, int64_t rows, int64_t length) {
    if (matrices.column_stride != 1) return;
    for (int64_t row = first; row < first + rows; ++row) {
      for (int64_t at = 0; at < length; at += cache_line_bytes / float_bytes) {
        __builtin_prefetch(data + matrices.at(head, row) + at, 0, 2);
      }
    }
  }

  Scratch carve(std::byte* memory) const {
    const int64_t width = loops_.panel_vectors * routines_.lanes;
    Carver carver(memory);
    const auto rows = [&](int64_t count) { return carver.take<float>(count * width).data(); };
    return {rows(heads_.depth),
            rows(heads_.value_size),
            rows(block_keys),
            rows(block_keys),
            rows(1),
            rows(1),
            rows(1),
            carver.take<int32_t>(width).data(),
            carver.take<int32_t>(width).data(),
            carver.bytes()};
  }

  Seen find_seen(const Queries& block, const Scratch& scratch, const Threads& threads) const {
    Seen seen;
    const Heads::Sight seen_by = heads_.sight_of(block.head, threads);
    for (int64_t lane = 0; lane < block.width; ++lane) {
      const Unmasked own = seen_by(block.first + std::min(lane, block.count - 1));
      scratch.starts[lane] = own.first;
      scratch.ends[lane] = own.end;
      seen.by_any = {std::min(seen.by_any.first, own.first), std::max(seen.by_any.end, own.end),
                     seen.by_any.is_plain && own.is_plain};
      seen.by_all = {std::max(seen.by_all.first, own.first), std::min(seen.by_all.end, own.end)};
    }
    return seen;
  }

  void load_queries(const Queries& block, const float* queries, const Scratch& scratch) const {
    const Heads::Matrices& from = heads_.queries;
    const int64_t count = heads_.depth * block.width;
    if (block.count < block.width) std::fill_n(scratch.queries, count, 0.0F);
    copy_block(routines_, queries + from.at(block.head, block.first), from.column_stride,
               from.row_stride, {scratch.queries, block.width, heads_.depth, block.count});
    routines_.elementwise(Elementwise::Kind::multiply,
                          {{{scratch.queries}, {&heads_.work.scale, 0, true}}},
                          {scratch.queries, 0, 1, count});
  }

  void load_mask(const Queries& block, const float* mask, int64_t key, int64_t count,
                 float* scores) const {
    const Heads::Matrices& from = *heads_.mask;
    if (block.count < block.width) std::fill_n(scores, count * block.width, 0.0F);
    copy_block(routines_, mask + from.at(block.head, block.first) + key * from.column_stride,
               from.column_stride, from.row_stride, {scores, block.width, count, block.count});
  }

  void attend(const Queries& block, Inputs inputs, float* output, const Scratch& scratch,
              const Threads& threads) const {
    const Seen seen = find_seen(block, scratch, threads);
    load_queries(block, floats(inputs[0]), scratch);
    std::fill_n(scratch.maxima, block.width, -std::numeric_limits<float>::infinity());
    std::fill_n(scratch.sums, block.width, 0.0F);
    const int64_t first = seen.by_any.first;
    if (first >= seen.by_any.end)
      std::fill_n(scratch.results, heads_.value_size * block.width, 0.0F);

    const Tiles& tiles = loops_.floats[block.width / routines_.lanes - 1];
    for (int64_t key = first; key < seen.by_any.end; key += block_keys) {
      const int64_t count = std::min(block_keys, seen.by_any.end - key);
      const float* const keys = floats(inputs[1]) + heads_.keys.at(block.head, key);
      const float* const values = floats(inputs[2]) + heads_.values.at(block.head, key);
      if (!seen.by_any.is_plain) load_mask(block, floats(inputs[3]), key, count, scratch.mask);
      TileProduct scoring{.rows = bytes_at(keys),
                          .row_bytes = heads_.keys.row_stride * float_bytes,
                          .word_bytes = heads_.keys.column_stride * float_bytes,
                          .depth = heads_.depth,
                          .panel = bytes_at(scratch.queries),
                          .panel_bytes = block.width * float_bytes,
                          .start = seen.by_any.is_plain ? nullptr : scratch.mask,
                          .start_stride = block.width,
                          .output = scratch.scores,
                          .output_stride = block.width,
                          .prefetch = reinterpret_cast<uintptr_t>(scratch.scores)};
      tiles.multiply(scoring, count);
      if (!seen.by_any.is_plain) {
        heads_.select_mask(scratch.mask, {scratch.scores, scratch.scores + count * block.width});
      }

      // The first block of a head is the one that finds its keys and values far away.
      const int64_t coming = std::min(block_keys, seen.by_any.end - key - count);
      if (block.first + block.count == heads_.query_count) {
        fetch_rows(floats(inputs[2]), heads_.values, block.head, key, count, heads_.value_size);
        fetch_rows(floats(inputs[1]), heads_.keys, block.head, key + count, coming, heads_.depth);
      }
      if (coming == 0) {
        fetch_rows(output, heads_.outputs, block.head, block.first, block.count, heads_.value_size);
      }

      const bool is_seen_by_all = key >= seen.by_all.first && key + count <= seen.by_all.end;
      loops_.weigh_keys({scratch.scores, count, block.width, static_cast<int32_t>(key),
                         is_seen_by_all ? nullptr : scratch.starts, scratch.ends, scratch.maxima,
                         scratch.sums, scratch.factors});

      TileProduct summing{.rows = bytes_at(values),
                          .row_bytes = heads_.values.column_stride * float_bytes,
                          .word_bytes = heads_.values.row_stride * float_bytes,
                          .depth = count,
                          .panel = bytes_at(scratch.scores),
                          .panel_bytes = block.width * float_bytes,
                          .start = key == first ? nullptr : scratch.results,
                          .start_stride = block.width,
                          .factors = scratch.factors,
                          .output = scratch.results,
                          .output_stride = block.width,
                          .prefetch = reinterpret_cast<uintptr_t>(scratch.scores)};
      tiles.multiply(summing, heads_.value_size);
    }
    store_results(block, scratch, output + heads_.outputs.at(block.head, block.first));
  }

  void store_results(const Queries& block, const Scratch& scratch, float* output) const {
    for (int64_t lane = 0; lane < block.width; ++lane) {
      scratch.factors[lane] = heads_.final_factor(scratch.sums[lane]);
    }
    const Block results{scratch.results, block.width, heads_.value_size, block.width};
    routines_.elementwise(Elementwise::Kind::multiply,
                          {{{results.data, block.width}, {scratch.factors}}}, results);
    const int64_t stride = heads_.outputs.row_stride;
    routines_.transpose(results.data, block.width,
                        {output, stride, block.count, heads_.value_size});
    for (int64_t lane = 0; lane < block.count; ++lane) {
      if (scratch.factors[lane] == 0) std::fill_n(output + lane * stride, heads_.value_size, 0.0F);
    }
  }

  Heads heads_;
  const cpu::Routines& routines_;
  const Routines& loops_;
  int64_t vectors_;  // That all the queries of a head fill.
  int64_t blocks_;
};

}  // namespace

std::unique_ptr<RowStep> make_wide_attention(Heads heads, const Machine& machine) {
  return std::make_unique<WideAttention>(std::move(heads), machine);
}

}  // namespace layerprof::engine::cpu::rows
