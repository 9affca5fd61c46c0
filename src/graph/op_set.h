// A set of operator names, written as one space-separated literal.
#pragma once

#include <algorithm>
#include <string_view>
#include <vector>

#include "platform/text.h"

namespace layerprof::graph {

class OpSet {
 public:
  explicit OpSet(std::string_view literal) : ops_(split(literal, ' ')) { std::ranges::sort(ops_); }

  bool contains(std::string_view op) const { return std::ranges::binary_search(ops_, op); }

 private:
  std::vector<std::string_view> ops_;
};

}  // namespace layerprof::graph
