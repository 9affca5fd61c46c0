// Puts together the results that are the phases of one generation.
#pragma once

#include <span>
#include <vector>

#include "analyze/report.h"

namespace layerprof::analyze {

// One prompt on one back end. A phase that was not measured is null.
struct GenerationResults {
  const Result* encode = nullptr;
  const Result* prefill = nullptr;
  const Result* decode = nullptr;

  std::vector<const Result*> phases() const;
  // Encoding and prefill together.
  Figure first_token_ms() const;
};

// How many results, from the first on, are phases of one model's generations.
size_t count_phase_results(std::span<const Result> results);

std::vector<GenerationResults> list_generations(std::span<const Result> results);

enum class Limit : uint8_t { unknown, arithmetic, memory };

// Which of the machine's ceilings sets most of the least time that the work could take.
Limit limit_of(const Throughput& work);

}  // namespace layerprof::analyze
