// Works out how a report's results relate, from each one's case, phase, back end and rank.
#pragma once

#include <span>
#include <vector>

#include "analyze/report.h"

namespace layerprof::analyze {

// Gives a baseline to each result from `first` on that was interleaved with one. Those results must
// all come from one job or one file.
void find_baselines(std::span<Result> results, int first);

// Numbers the series from 0, in the order of their first results. No series has a case twice.
void number_series(std::span<Result> results);

// The results of each series that has several cases.
std::vector<std::vector<int>> list_series(std::span<const Result> results);

// Whether the two are of the same case, phase, back end and rank.
bool are_counterparts(const profile::Context& first, const profile::Context& second);

// Whether only the machine, or the model itself, could make the times of the two differ.
bool has_same_settings(const profile::Context& first, const profile::Context& second);

}  // namespace layerprof::analyze
