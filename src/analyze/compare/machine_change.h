// How much of a change between two profiles could be the machine's doing.
#pragma once

#include <optional>
#include <span>

#include "analyze/report.h"

namespace layerprof::analyze {

struct MachineChange {
  double ratio = 1;  // The reference loop's time, after over before.
  // The machine may have multiplied the model's time by anything between these, as logarithms.
  // Zero is always included, since a model need not feel what slowed the loop.
  double least_effect = 0;
  double most_effect = 0;
  // Waiting for a core hits runs and rows at random. That adds this much to their margins.
  double whole_run_doubt = 0;
  double row_doubt = 0;
};

// Nothing unless every result has the reference loop's speed, and all timed it in the same way.
// The loop says nothing of a GPU, either.
std::optional<MachineChange> find_machine_change(std::span<const Result* const> before,
                                                 std::span<const Result* const> after);

}  // namespace layerprof::analyze
