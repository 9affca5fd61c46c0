#include "import/builders/unread_parts.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "platform/text.h"

namespace layerprof::import {

void UnreadParts::add(std::string_view kind, int64_t count) {
  constexpr size_t most_kinds = 4;
  constexpr size_t longest_kind = 60;
  count_ += count;
  if (count == 0 || first_kinds_.size() == most_kinds) return;
  std::string shown = to_valid_utf8(kind.substr(0, longest_kind));
  if (std::ranges::count(first_kinds_, shown) == 0) first_kinds_.push_back(std::move(shown));
}

void UnreadParts::report(std::string_view noun, profile::Context& context) const {
  if (count_ == 0) return;
  context.lost[fmt::format("unread_{}s", noun)] += count_;
  context.warnings.push_back(
      {profile::WarningKind::events_lost,
       fmt::format("The report leaves out {} of a kind that layerprof does not read: {}.",
                   counted(count_, noun), fmt::join(first_kinds_, ", "))});
}

}  // namespace layerprof::import
