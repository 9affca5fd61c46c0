// The ranks of one distributed job: how each spent its time, and which one the others wait for.
#pragma once

#include <optional>
#include <span>

#include "analyze/report.h"

namespace layerprof::analyze {

struct RankTime {
  bool is_on_gpu = false;
  double whole_ms = 0;  // On a GPU, from its first work to its last.
  double computation_ms = 0;
  double communication_ms = 0;  // The part that no computation overlaps. It includes waiting.
  Figure idle_ms;               // Known only for a GPU.
};

// Nothing if the result is of no rank, or cannot tell its communication from its computation.
std::optional<RankTime> rank_time(const Result& result);

// Of results that are the ranks of one job, the one that computes longest. Otherwise null.
const Result* find_straggler(std::span<const Result> results);

}  // namespace layerprof::analyze
