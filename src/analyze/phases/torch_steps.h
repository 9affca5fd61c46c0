// Finds the steps of a generation in a timeline of PyTorch's modules and operators.
#pragma once

#include <optional>
#include <vector>

#include "analyze/timeline/timeline.h"

namespace layerprof::analyze {

// One call of the model or of its encoder, with what the loop does until the next.
struct GenerationStep {
  profile::Phase phase = profile::Phase::decode;
  size_t run = 0;  // Of the profile.
  profile::Nanoseconds start = 0;
  profile::Nanoseconds model_start = 0;
  profile::Nanoseconds model_end = 0;
  profile::Nanoseconds end = 0;
  // These are known if shapes were recorded. The last two are of one sequence.
  std::optional<int64_t> batch;
  std::optional<int64_t> tokens;
  std::optional<int64_t> past;
  profile::CacheUse cache = profile::CacheUse::unknown;
};

struct GenerationSteps {
  profile::TrackId track = 0;         // The thread that ran them.
  bool has_modules = true;            // If not, they were told apart by their choice of a token.
  std::vector<GenerationStep> steps;  // In order. Empty if there is no generation.
};

// With `fills_runs`, each run is known to hold one generation and nothing else.
GenerationSteps find_generation_steps(const profile::Profile& profile, const Timeline& timeline,
                                      bool fills_runs);

// What the steps are made of, by the name and shapes of a site.
bool is_range(const profile::Profile& profile, const profile::Site& site);
bool chooses_token(const profile::Profile& profile, const profile::Site& site);
bool updates_cache(const profile::Profile& profile, const profile::Site& site);
bool is_product(const profile::Profile& profile, const profile::Site& site);

}  // namespace layerprof::analyze
