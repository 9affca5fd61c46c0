// Corrects the work of those calls of PyTorch's operators whose own arguments do not give it.
//
// Kineto records an operator as it enters the dispatcher, and much can happen before its kernel
// runs. vmap adds an axis, jvp calls it several times, a tensor subclass passes on only its shard,
// and checkpointing may not run it at all. The calls inside it show what really ran.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "import/pytorch/torch_work.h"
#include "profile/profile.h"

namespace layerprof::import {

class TorchCalls {
 public:
  // The part of a call's values that must be equal for calls to share a site. Most values, such as
  // a slice's bounds or a learning rate, would only multiply the sites.
  static std::string_view relevant_values(std::string_view name, std::string_view values);

  // Call it once for each new site.
  void note_site(profile::SiteId site, std::string_view name, const TorchArguments& arguments);

  // A call whose work differs from its site's gets a new site. Spans must be sorted for nesting.
  void correct_work(profile::Profile& profile) const;

 private:
  class Corrector;

  // What the arguments say, beyond what a Site keeps.
  struct Facts {
    double element_bytes = 0;     // Of the first argument; 0 if unknown.
    profile::Shape result_shape;  // Only for as_strided, cat and stack.
  };

  // 0 unless the trace shows it.
  double element_bytes_of_list(const profile::Site& site, const Facts& facts) const;

  std::vector<Facts> facts_;  // By site.
  // For each shape that some argument had. 0 if tensors of that shape had different types.
  std::map<profile::Shape, double> element_bytes_by_shape_;
};

}  // namespace layerprof::import
