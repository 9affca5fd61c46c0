// Works out how far the peak would fall after a change, by replaying the tensors' lifetimes with
// that change made. The peak may move elsewhere, so it often falls by less than the tensors hold.
#pragma once

#include "analyze/memory/lifetimes.h"
#include "analyze/report.h"

namespace layerprof::analyze {

// The result must have its table of layers.
void add_savings(const profile::Profile& profile, const Timeline& timeline,
                 std::span<const Lifetime> lifetimes, const Result& result, MemoryUse& use);

// After a request was refused, the peak is not known. The savings are then in what was held,
// `alive`.
void add_savings_at_failure(const profile::Profile& profile, const Timeline& timeline,
                            std::vector<Lifetime> alive, const Result& result, MemoryUse& use);

// What checkpointing would free of the tensors that are alive together.
std::optional<Checkpointing> estimate_checkpointing(std::span<const Lifetime> alive,
                                                    const Result& result);

// Nothing unless the profile has a backward pass through repeated blocks.
std::optional<Checkpointing> simulate_checkpointing(const Timeline& timeline,
                                                    std::span<const Lifetime> lifetimes,
                                                    const Result& result);

}  // namespace layerprof::analyze
