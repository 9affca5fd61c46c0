// The packed weights of one group. All its input shapes and all its threads share them.
//
// The layout of packed weights depends on the algorithm and on the width of its register tile, and
// different input shapes prefer different ones. Packing takes many times as long as a run, and a
// layout can be seven times as large as the weights. So the first shape decides each node's layout,
// and later shapes take the fastest kernel that can use it. There are two exceptions:
//
// - A choice in a plan is always followed, even if it needs a second layout.
// - If shapes that keep coming back have lost more time to a node's layout than packing would take,
//   a better layout replaces it.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "engine/backend.h"
#include "engine/cpu/candidates.h"

namespace layerprof::engine::cpu {

// For one caller at a time.
class PackedWeights {
 public:
  // What one run would gain if a node's weights had another layout. It is negative for a loss.
  struct Alternative {
    size_t layout;
    double saved_cycles;
  };

  struct Selection {
    graph::NodeId node;
    Choice choice;
    std::shared_ptr<const Memory> packed;
    std::vector<Alternative> alternatives;  // The fastest first.
  };

  // Both must outlive it.
  PackedWeights(const Machine& machine, const Settings& settings)
      : machine_(machine), settings_(settings) {}

  // Chooses the kernel for a node's problem, and packs `weights` if that is needed.
  Selection select(graph::NodeId node, const Problem& problem, const Weights& weights);

  // Notes that the selected kernel has run `calls` more times. Returns true if the node's layout is
  // now to be replaced. The old one is freed when the last Selection that uses it is destroyed.
  bool count_calls(const Selection& selection, double calls);

  // From now on select() does not read `weights`. Each node must have been selected before.
  void stop_packing() { can_pack_ = false; }

 private:
  struct Layout {
    Choice choice;  // Any one that needs this layout.
    double packing_cycles = 0;
    bool is_in_use = false;
    bool is_planned = false;
    std::shared_ptr<const Memory> packed;  // Null until it is first used.
    double missed_cycles = 0;              // What it would have saved in recent runs.
  };

  using Layouts = std::vector<Layout>;

  size_t find_or_add(Layouts& layouts, const Problem& problem, const Choice& choice) const;
  Selection select_unplanned(Layouts& layouts, const Problem& problem) const;

  const Machine& machine_;
  const Settings& settings_;
  std::map<graph::NodeId, Layouts> nodes_;
  bool can_pack_ = true;
};

}  // namespace layerprof::engine::cpu
