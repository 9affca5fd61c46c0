#include "engine/cuda/candidates.h"

#include <algorithm>
#include <set>

namespace layerprof::engine::cuda {
namespace {

// Rough figures for one processor of an A100, in its cycles. They only rank the candidates; the
// tuner measures them.
constexpr double tf32_products_in_cycle = 512;
constexpr double shared_bytes_in_cycle = 128;
constexpr double cache_bytes_in_cycle = 40;
constexpr double fetch_latency = 600;
constexpr double block_overhead = 1500;  // Filling the pipeline, and the epilogue.
constexpr double launch_overhead = 3000;

double estimate_cycles(const ConvShape& problem, const ChannelLayout& layout,
                       const Instance& instance, const Choice& choice, const Capacity& capacity) {
  const Tile& tile = instance.tile;
  const int64_t splits = choice.channel_split;
  const int64_t steps = tile.has_few_channels
                            ? divide_up(problem.taps() * layout.inputs, tile.depth())
                            : problem.taps() * divide_up(layout.inputs, splits * tile.depth());
  const int64_t blocks = divide_up(problem.output_pixels(), tile.rows) *
                         divide_up(layout.outputs, tile.columns) * layout.groups * splits;
  const int64_t blocks_each = divide_up(blocks, capacity.processors);
  const int64_t resident = std::clamp<int64_t>(capacity.shared_bytes / instance.code.shared_bytes,
                                               1, tile.resident_blocks());

  // A step of fp16 is twice as deep, and multiplied twice as fast.
  const double multiplying =
      tile.rows * tile.columns * (tile.depth_bytes / 4.0) / tf32_products_in_cycle;
  const double fetched = (tile.rows + tile.columns) * tile.depth_bytes;
  const double read_by_warps =
      tile.threads() / 32.0 * (tile.warp_rows + tile.warp_columns) * tile.depth_bytes;
  const double step = std::max({multiplying, fetched / cache_bytes_in_cycle,
                                (fetched + read_by_warps) / shared_bytes_in_cycle});

  // Blocks that share a processor share its throughput, and hide each other's waits.
  const double busy = static_cast<double>(blocks_each * steps) * step;
  const double alone = block_overhead + static_cast<double>(steps) *
                                            std::max(step, fetch_latency / (tile.stages - 1));
  const double waves = static_cast<double>(divide_up(blocks_each, resident));
  const double joining = 2 * static_cast<double>(scratch_bytes(problem, choice)) /
                         (cache_bytes_in_cycle * capacity.processors);
  return std::max(busy + block_overhead, waves * alone) +
         (splits > 1 ? launch_overhead + joining : 0);
}

// The fewest splits that give each depth of block, until there are plenty of blocks.
std::set<int64_t> useful_splits(const ConvShape& problem, const ChannelLayout& layout,
                                const Tile& tile, const Capacity& capacity) {
  const int64_t tiles =
      divide_up(problem.output_pixels(), tile.rows) * divide_up(layout.outputs, tile.columns);
  const int64_t steps = divide_up(layout.inputs, tile.depth());
  const int64_t plenty = int64_t{4} * capacity.processors;
  std::set<int64_t> splits = {1};
  for (const int64_t wanted : {2, 3, 4, 6, 8, 12, 16, 32}) {
    if (tiles * wanted > plenty) break;
    splits.insert(divide_up(steps, divide_up(steps, wanted)));
  }
  return splits;
}

}  // namespace

std::vector<Choice> propose_candidates(const ConvShape& problem, const Target& target) {
  if (problem.is_depthwise()) return {depthwise_choice};
  const ChannelLayout layout(problem, target.precision);
  std::vector<std::pair<double, Choice>> ranked;
  for (const Instance& instance : instance_list()) {
    if (instance.tile.is_half != (target.precision == Precision::fp16)) continue;
    for (const int64_t splits : useful_splits(problem, layout, instance.tile, target.capacity)) {
      const Choice choice = choice_of(instance, splits);
      if (!accepts(problem, choice, target)) continue;
      ranked.emplace_back(estimate_cycles(problem, layout, instance, choice, target.capacity),
                          choice);
    }
  }
  std::ranges::stable_sort(ranked, {}, &std::pair<double, Choice>::first);
  std::vector<Choice> choices;
  choices.reserve(ranked.size());
  for (auto& [cycles, choice] : ranked) choices.push_back(std::move(choice));
  return choices;
}

}  // namespace layerprof::engine::cuda
