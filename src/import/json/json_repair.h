// Makes sense of the broken JSON that profilers write, one event at a time.
#pragma once

#include <string>
#include <string_view>

namespace layerprof::import {

// Events nest three or four deep.
inline constexpr int deepest_json = 100;

// The place of the first event that starts at `from` or later, or npos. It looks only at the text
// nearby, so it works from the middle of a file, and after damage.
size_t find_event(std::string_view text, size_t from);
// The place of the last event that follows a comma, or npos.
size_t find_last_event(std::string_view text);

struct RepairedEvent {
  std::string json;   // Empty if the event never ends.
  size_t length = 0;  // Of the original.
  bool was_changed = false;
};

// Copies the object that starts `text`, and mends quotes, backslashes and control characters that
// were not escaped, bytes that are not UTF-8, and commas before a closing bracket.
RepairedEvent repair_event(std::string_view text);

}  // namespace layerprof::import
