// A checkpointed block keeps only its output after its forward pass. All else that its backward
// pass needs is computed again when that pass reaches the block.
#include <algorithm>
#include <map>

#include "analyze/memory/savings.h"
#include "analyze/tables/groups.h"

namespace layerprof::analyze {
namespace {

using profile::Moment;
using profile::Nanoseconds;

constexpr int no_block = -1;

// The outermost repeated blocks, in the order of the layers.
struct Blocks {
  std::vector<int> layers;
  std::vector<int> of_layer;  // The block that each layer is or lies in.
  std::vector<std::string> groups;
};

Blocks find_blocks(const Result& result) {
  const GroupTree tree = group_layers(result);
  Blocks blocks;
  for (int id = 0; id < std::ssize(result.layers); ++id) {
    const int parent = result.layers[id].parent;
    const int row = tree.row_of_layer[id];
    int block = parent < 0 ? no_block : blocks.of_layer[parent];
    if (block == no_block && tree.groups[row].is_block) {
      block = static_cast<int>(blocks.layers.size());
      blocks.layers.push_back(id);
      if (tree.groups[row].members.front() == id) blocks.groups.push_back(tree.rows[row].path);
    }
    blocks.of_layer.push_back(block);
  }
  return blocks;
}

// For each block, the starts of its backward functions, in order.
std::vector<std::vector<Nanoseconds>> find_backward_starts(const Timeline& timeline,
                                                           const Blocks& blocks) {
  std::vector<std::vector<Nanoseconds>> starts(blocks.layers.size());
  for (size_t index = 0; index < timeline.spans.size(); ++index) {
    const Owner& owner = timeline.owners[index];
    if (!owner.is_backward || owner.layer == profile::no_layer) continue;
    const int block = blocks.of_layer[owner.layer];
    if (block != no_block) starts[block].push_back(timeline.spans[index].start);
  }
  for (std::vector<Nanoseconds>& times : starts) std::ranges::sort(times);
  return starts;
}

// One forward call of a block.
struct Call {
  int block = no_block;
  Moment forward_end;
  Moment backward_start;
  std::vector<size_t> kept;  // The tensors that it allocated, and that outlast it.
};

// A layer norm allocates its statistics after its result, so the last tensor may not be the output.
void remove_output(std::span<const Lifetime> lifetimes, std::vector<size_t>& kept) {
  constexpr int64_t most_smaller = 16;
  std::ranges::sort(kept, {}, [&](size_t index) { return lifetimes[index].start; });
  auto output = std::prev(kept.end());
  for (auto earlier = output; earlier != kept.begin() && output - earlier < 2;) {
    --earlier;
    if (lifetimes[*earlier].bytes / most_smaller > lifetimes[*output].bytes) output = earlier;
  }
  kept.erase(output);
}

std::vector<Call> find_calls(const Timeline& timeline, std::span<const Lifetime> lifetimes,
                             const Blocks& blocks) {
  const std::vector<std::vector<Nanoseconds>> backward = find_backward_starts(timeline, blocks);
  std::map<int32_t, Call> by_span;
  for (size_t index = 0; index < lifetimes.size(); ++index) {
    const Lifetime& lifetime = lifetimes[index];
    if (lifetime.kind != profile::MemoryKind::activations || lifetime.span == no_span ||
        lifetime.layer == profile::no_layer || timeline.owners[lifetime.span].is_backward) {
      continue;
    }
    const int block = blocks.of_layer[lifetime.layer];
    if (block == no_block) continue;
    int32_t span = lifetime.span;
    while (span != no_span && !(timeline.owners[span].is_call &&
                                timeline.owners[span].layer == blocks.layers[block])) {
      span = timeline.nesting.parents[span];
    }
    if (span == no_span) continue;
    const Nanoseconds end = timeline.spans[span].end();
    const auto start = std::ranges::lower_bound(backward[block], end);
    if (lifetime.end.time <= end || start == backward[block].end()) continue;
    by_span.try_emplace(span, Call{block, {end}, {*start}}).first->second.kept.push_back(index);
  }
  std::vector<Call> calls;
  for (auto& [span, call] : by_span) {
    remove_output(lifetimes, call.kept);
    calls.push_back(std::move(call));
  }
  return calls;
}

// With the first `count` blocks checkpointed.
double peak_with(std::span<const Lifetime> lifetimes, std::span<const Call> calls, int count) {
  std::vector<Lifetime> changed(lifetimes.begin(), lifetimes.end());
  for (const Call& call : calls) {
    if (call.block >= count) continue;
    for (const size_t index : call.kept) {
      if (lifetimes[index].end <= call.backward_start) continue;
      changed[index].end = call.forward_end;
      changed.emplace_back(lifetimes[index]).start = call.backward_start;
    }
  }
  return find_peak(changed).bytes;
}

}  // namespace

// Each block keeps its output, and the fullest has all its activations while it is computed again.
std::optional<Checkpointing> estimate_checkpointing(std::span<const Lifetime> alive,
                                                    const Result& result) {
  if (result.layers.empty()) return std::nullopt;
  const Blocks blocks = find_blocks(result);
  std::map<int, std::vector<size_t>> kept;  // By block.
  for (size_t index = 0; index < alive.size(); ++index) {
    const Lifetime& lifetime = alive[index];
    if (lifetime.kind != profile::MemoryKind::activations || lifetime.layer == profile::no_layer) {
      continue;
    }
    const int block = blocks.of_layer[lifetime.layer];
    if (block != no_block) kept[block].push_back(index);
  }
  if (kept.empty()) return std::nullopt;
  Saving saving{.layers = blocks.groups};
  double fullest = 0;
  for (auto& [block, tensors] : kept) {
    remove_output(alive, tensors);
    double bytes = 0;
    for (const size_t index : tensors) bytes += static_cast<double>(alive[index].bytes);
    saving.held_bytes += bytes;
    fullest = std::max(fullest, bytes);
  }
  saving.bytes = saving.held_bytes - fullest;
  const auto count = static_cast<int>(blocks.layers.size());
  return Checkpointing{.saving = std::move(saving), .blocks = count, .blocks_needed = count};
}

std::optional<Checkpointing> simulate_checkpointing(const Timeline& timeline,
                                                    std::span<const Lifetime> lifetimes,
                                                    const Result& result) {
  constexpr double nearly_all = 0.95;
  if (!timeline.has_backward || result.layers.empty()) return std::nullopt;
  const Blocks blocks = find_blocks(result);
  const std::vector<Call> calls = find_calls(timeline, lifetimes, blocks);
  if (calls.empty()) return std::nullopt;

  const double peak = find_peak(lifetimes).bytes;
  const auto count = static_cast<int>(blocks.layers.size());
  Checkpointing plan{
      .saving = {.bytes = peak - peak_with(lifetimes, calls, count), .layers = blocks.groups},
      .blocks = count,
      .blocks_needed = count};
  for (int too_few = 0; plan.blocks_needed - too_few > 1;) {
    const int middle = (too_few + plan.blocks_needed) / 2;
    const double saved = peak - peak_with(lifetimes, calls, middle);
    (saved >= nearly_all * plan.saving.bytes ? plan.blocks_needed : too_few) = middle;
  }
  for (const int id : blocks.layers) {
    const LayerRow& layer = result.layers[id];
    // A GPU's time is not split by pass. The forward pass is about a third of the work.
    plan.forward_ms +=
        result.is_led_by_device() ? layer.device_ms.value_or(0) / 3 : layer.total_ms.value_or(0);
    plan.saving.held_bytes += layer.kinds_at_peak.of(profile::MemoryKind::activations);
  }
  return plan;
}

}  // namespace layerprof::analyze
