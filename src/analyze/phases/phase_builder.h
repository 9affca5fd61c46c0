// Copies steps of a PyTorch generation into the profile of their phase.
#pragma once

#include <map>
#include <tuple>
#include <vector>

#include "analyze/phases/torch_steps.h"

namespace layerprof::analyze {

// The cache's updates, sampling, the user's ranges and the rest of the loop get layers of their
// own.
class PhaseBuilder {
 public:
  // All of the references must outlive it.
  PhaseBuilder(const profile::Profile& whole, const Timeline& timeline,
               const GenerationSteps& found);

  // Steps must be added in order. `spans` are those that began in the step, and the GPU work that
  // those launched, in the timeline's order.
  void add(const GenerationStep& step, std::span<const int32_t> spans);

  profile::Profile& profile() { return profile_; }

 private:
  const profile::Site& site_of(int32_t span) const;
  profile::LayerId bracketed(std::string_view path, profile::LayerId parent = profile::root_layer);
  profile::SiteId copy_site(int32_t span, profile::LayerId layer, profile::Purpose purpose);
  profile::SiteId choose_site(int32_t span, const GenerationStep& step, int32_t logits);
  void add_layer_span(profile::LayerId layer, profile::Nanoseconds start, profile::Nanoseconds end);
  void add_sampling(const GenerationStep& step, std::span<const int32_t> spans);

  const profile::Profile& whole_;
  const Timeline& timeline_;
  const GenerationSteps& found_;
  profile::Profile profile_;
  std::vector<bool> is_product_;  // By site of the whole.
  std::map<std::string, profile::LayerId> bracketed_;
  std::map<profile::LayerId, profile::SiteId> layer_sites_;
  std::map<std::tuple<profile::SiteId, profile::LayerId, profile::Purpose>, profile::SiteId> sites_;
};

}  // namespace layerprof::analyze
