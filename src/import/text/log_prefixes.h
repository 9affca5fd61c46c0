// Finds what a logger, a job launcher or a container puts before each line.
#pragma once

#include <span>
#include <string_view>

#include "import/text/pasted_text.h"

namespace layerprof::import {

// Removes the prefixes of common loggers from every line. A prefix of any other form is removed if
// a table's headings and its rows all have it.
void remove_log_prefixes(std::span<Line> lines);

// The longest prefix that all the lines have, if it ends as a log's prefix does: "web-1 | ".
// Prefixes count as the same if only their numbers differ.
std::string_view shared_log_prefix(std::span<const std::string_view> lines);

// The line without such a prefix, or the whole line if it has none like it.
std::string_view without_prefix(std::string_view line, std::string_view prefix);

}  // namespace layerprof::import
