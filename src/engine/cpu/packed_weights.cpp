#include "engine/cpu/packed_weights.h"

#include <algorithm>

namespace layerprof::engine::cpu {
namespace {

// Roughly what packing costs, page faults included.
constexpr double packing_cycles_per_byte = 2;
// The estimates cannot show a smaller gain, and layouts that are about equal must not take turns.
constexpr double least_gain = 0.03;
// With each report of runs, the earlier ones count this much less. A layout is thus judged by the
// mix of shapes in the last few dozen reports.
constexpr double fading = 31.0 / 32;

}  // namespace

size_t PackedWeights::find_or_add(Layouts& layouts, const Problem& problem,
                                  const Choice& choice) const {
  const auto found = std::ranges::find_if(layouts, [&](const Layout& layout) {
    return layout.choice.tile_vectors == choice.tile_vectors &&
           layout.choice.algorithm == choice.algorithm;
  });
  if (found != layouts.end()) return found - layouts.begin();
  const int64_t bytes = make_kernel(problem, choice, *machine_.routines)->packed_bytes();
  layouts.push_back({choice, packing_cycles_per_byte * static_cast<double>(bytes)});
  return layouts.size() - 1;
}

PackedWeights::Selection PackedWeights::select_unplanned(Layouts& layouts,
                                                         const Problem& problem) const {
  const std::vector<Candidate> candidates = propose_candidates(problem, machine_);
  if (std::ranges::none_of(layouts, &Layout::is_in_use)) {
    const size_t first = find_or_add(layouts, problem, candidates.front().choice);
    layouts[first].is_in_use = true;
  }
  const auto chosen = std::ranges::find_if(candidates, [&](const Candidate& candidate) {
    const size_t layout = find_or_add(layouts, problem, candidate.choice);
    return layouts[layout].is_in_use;
  });
  // A plan can name a register tile that no algorithm proposes.
  if (chosen == candidates.end()) {
    return {.choice = std::ranges::find_if(layouts, &Layout::is_in_use)->choice};
  }

  Selection selection{.choice = chosen->choice};
  for (const Candidate& candidate : candidates) {
    const size_t layout = find_or_add(layouts, problem, candidate.choice);
    if (std::ranges::count(selection.alternatives, layout, &Alternative::layout) > 0) continue;
    const double saved = (1 - least_gain) * chosen->cycles - candidate.cycles;
    selection.alternatives.push_back(
        {layout, candidate.is_last_resort ? std::min(saved, 0.0) : saved});
  }
  return selection;
}

PackedWeights::Selection PackedWeights::select(graph::NodeId node, const Problem& problem,
                                               const Weights& weights) {
  Layouts& layouts = nodes_[node];
  std::optional<Choice> planned = settings_.planned_choice(problem, [&](const Choice& choice) {
    return make_kernel(problem, choice, *machine_.routines) != nullptr;
  });
  if (planned && !can_pack_) {
    const size_t layout = find_or_add(layouts, problem, *planned);
    if (!layouts[layout].is_in_use) planned.reset();
  }
  Selection selection =
      planned ? Selection{.choice = *planned} : select_unplanned(layouts, problem);
  selection.node = node;

  const size_t index = find_or_add(layouts, problem, selection.choice);
  Layout& layout = layouts[index];
  if (!layout.packed) {
    const auto kernel = make_kernel(problem, selection.choice, *machine_.routines);
    layout.packed = std::make_shared<const Memory>(pack_weights(*kernel, weights));
  }
  layout.is_in_use = true;
  layout.is_planned = layout.is_planned || planned.has_value();
  selection.packed = layout.packed;
  return selection;
}

bool PackedWeights::count_calls(const Selection& selection, double calls) {
  if (!can_pack_) return false;
  Layouts& layouts = nodes_.at(selection.node);
  for (const auto& [index, saved_cycles] : selection.alternatives) {
    layouts[index].missed_cycles = fading * layouts[index].missed_cycles + calls * saved_cycles;
  }
  const auto profit = [](const Layout& layout) {
    return layout.missed_cycles - layout.packing_cycles;
  };
  const auto best = std::ranges::max_element(layouts, {}, profit);
  if (profit(*best) <= 0) return false;

  const double gain = best->missed_cycles;
  for (Layout& layout : layouts) {
    layout.missed_cycles -= gain;  // From now on, the comparison is with the new layout.
    layout.is_in_use = layout.is_planned || &layout == &*best;
    if (!layout.is_in_use) layout.packed.reset();
  }
  return true;
}

}  // namespace layerprof::engine::cpu
