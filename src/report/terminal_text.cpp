#include "report/terminal_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "platform/text.h"
#include "platform/unicode.h"

namespace layerprof::report {
namespace {

using Range = std::pair<char32_t, char32_t>;

bool is_in(char32_t character, std::initializer_list<Range> ranges) {
  return std::ranges::any_of(ranges, [character](Range range) {
    return character >= range.first && character <= range.second;
  });
}

// How many bytes at the start of `text` fit in `width` columns.
size_t bytes_within(std::string_view text, int width) {
  size_t bytes = 0;
  for (std::string_view rest = text; !rest.empty(); bytes = text.size() - rest.size()) {
    width -= columns_of(take_character(rest));
    if (width < 0) break;
  }
  return bytes;
}

}  // namespace

std::string printable(std::string_view text) {
  const std::string valid = to_valid_utf8(text);
  std::string shown;
  for (std::string_view rest = valid; !rest.empty();) {
    const std::string_view before = rest;
    const char32_t character = take_character(rest);
    if (is_in(character, {{0, 0x1F}, {0x7F, 0x9F}})) {
      shown += fmt::format("\\x{:02x}", static_cast<uint32_t>(character));
    } else if (is_in(character, {{0x2028, 0x202E}, {0x2066, 0x2069}})) {  // They reorder a line.
      shown += fmt::format("\\u{:04x}", static_cast<uint32_t>(character));
    } else {
      shown += before.substr(0, before.size() - rest.size());
    }
  }
  return shown;
}

int display_width(std::string_view text) {
  int width = 0;
  while (!text.empty()) width += columns_of(take_character(text));
  return width;
}

std::string keep_start(std::string_view text, int width) {
  if (display_width(text) <= width) return std::string(text);
  return fmt::format("{}…", text.substr(0, bytes_within(text, width - 1)));
}

std::string keep_both_ends(std::string_view text, int width) {
  const int full_width = display_width(text);
  if (full_width <= width) return std::string(text);
  const std::string_view start = text.substr(0, bytes_within(text, (width - 1) / 3));
  const int room = width - 1 - display_width(start);
  std::string_view end = text.substr(bytes_within(text, full_width - room));
  while (!end.empty() && display_width(end) > room) take_character(end);
  return fmt::format("{}…{}", start, end);
}

std::vector<std::string> wrap(std::string_view text, int width) {
  std::vector<std::string> lines(1);
  for (const std::string_view word : split(text, ' ')) {
    if (lines.back().empty()) {
      lines.back() = word;
    } else if (display_width(lines.back()) + 1 + display_width(word) <= width) {
      (lines.back() += ' ') += word;
    } else {
      lines.emplace_back(word);
    }
  }
  return lines;
}

std::string paint(const std::string& text, Ink ink, bool has_color) {
  constexpr std::array<int, 5> codes = {0, 1, 2, 34, 33};
  if (!has_color || ink == Ink::plain || text.empty()) return text;
  return fmt::format("\x1b[{}m{}\x1b[0m", codes[static_cast<size_t>(ink)], text);
}

}  // namespace layerprof::report
