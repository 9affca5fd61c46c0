// The output of profilers that have no reader. It is refused by name, because the general readers
// would take its totals, statistics and repeated tables for layers.
#pragma once

#include <optional>
#include <string_view>

#include "import/input.h"

namespace layerprof::import {

struct UnreadFormat {
  std::string_view name;    // "the log of trtexec"
  std::string_view advice;  // What the user can give instead.
};

std::optional<UnreadFormat> find_unread_format(Input& input);

}  // namespace layerprof::import
