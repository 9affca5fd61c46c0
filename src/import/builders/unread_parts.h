// Counts the events or rows that a reader was given, and is unable to use.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "profile/context.h"

namespace layerprof::import {

class UnreadParts {
 public:
  // `kind` is what the file calls them: a category, or the title of a table.
  void add(std::string_view kind, int64_t count = 1);

  // Adds a warning and the counter "unread_<noun>s", if there are any. `noun` is "event" or "row".
  void report(std::string_view noun, profile::Context& context) const;

 private:
  int64_t count_ = 0;
  std::vector<std::string> first_kinds_;
};

}  // namespace layerprof::import
