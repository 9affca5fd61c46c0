// Text as a terminal shows it: in columns, and with no way to smuggle in a command.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace layerprof::report {

// Spells out control characters, so that a name from a profile cannot move the cursor or recolour
// the screen: "\x1b".
std::string printable(std::string_view text);

// Chinese and Japanese characters take two columns, and combining marks none.
int display_width(std::string_view text);

// Cut to `width` columns, with an ellipsis where something is missing.
std::string keep_start(std::string_view text, int width);
std::string keep_both_ends(std::string_view text, int width);

// Breaks at spaces. A word longer than `width` gets a line to itself.
std::vector<std::string> wrap(std::string_view text, int width);

enum class Ink { plain, bold, faint, blue, yellow };

std::string paint(const std::string& text, Ink ink, bool has_color);

}  // namespace layerprof::report
