#include "engine/cpu/candidates.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace layerprof::engine::cpu {

std::vector<Candidate> propose_candidates(const Problem& problem, const Machine& machine) {
  std::vector<Candidate> candidates;
  const auto collect = [&]<typename Kind>(const Kind& kind) {
    for (const Algorithm<Kind>& algorithm : Kind::algorithms()) {
      if (!algorithm.applies(kind)) continue;
      std::ranges::move(algorithm.propose(algorithm.name, kind, machine),
                        std::back_inserter(candidates));
    }
  };
  std::visit(collect, problem);
  std::ranges::stable_sort(candidates, {}, [](const Candidate& candidate) {
    return std::pair(candidate.is_last_resort, candidate.cycles);
  });
  return candidates;
}

std::unique_ptr<Kernel> make_kernel(const Problem& problem, const Choice& choice,
                                    const Routines& routines) {
  if (std::min({choice.tile_rows, choice.tile_vectors, choice.row_block, choice.panel_block,
                choice.channel_split}) < 1) {
    return nullptr;
  }
  const auto make = [&]<typename Kind>(const Kind& kind) -> std::unique_ptr<Kernel> {
    for (const Algorithm<Kind>& algorithm : Kind::algorithms()) {
      if (algorithm.name == choice.algorithm && algorithm.applies(kind)) {
        return algorithm.make(kind, choice, routines);
      }
    }
    return nullptr;
  };
  return std::visit(make, problem);
}

}  // namespace layerprof::engine::cpu
