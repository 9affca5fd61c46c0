#include "import/text/pasted_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <optional>

#include "import/text/log_prefixes.h"
#include "platform/error.h"
#include "platform/text.h"
#include "platform/unicode.h"

namespace layerprof::import {
namespace {

using profile::ReadLimits;

constexpr int64_t largest_text_bytes = 256 << 20;
constexpr size_t longest_line_bytes = 1 << 20;

// What a keyboard would have typed for a character that only looks like it, or nothing.
std::optional<char> ascii_for(char32_t character) {
  constexpr char32_t full_width_offset = 0xFEE0;
  if (character == 0xA0 || character == 0x202F || character == 0x2009) return ' ';
  if (character == 0x2019) return '\'';
  if (character < 0xFF01 || character > 0xFF5E) return std::nullopt;
  return static_cast<char>(character - full_width_offset);
}

bool is_invisible(char32_t character) {
  return character == 0 || character == 0x1A || character == 0x200B || character == 0xFEFF;
}

// Without colour codes and invisible characters, and with "\n" at the end of each line.
std::string make_plain(std::string_view rest) {
  std::string text;
  text.reserve(rest.size());
  size_t pending_returns = 0;  // Windows may put one or two before a line feed.
  while (!rest.empty()) {
    const auto is_plain = [](char byte) { return (byte >= ' ' && byte <= '~') || byte == '\n'; };
    if (pending_returns == 0 && is_plain(rest.front())) {
      const size_t length = std::ranges::find_if_not(rest, is_plain) - rest.begin();
      text += rest.substr(0, length);
      rest.remove_prefix(length);
      continue;
    }
    const std::string_view before = rest;
    const char32_t character = take_character(rest);
    if (is_invisible(character)) continue;
    if (character == '\r') {
      ++pending_returns;
      continue;
    }
    if (character != '\n' && pending_returns > 0) text.append(pending_returns, '\n');
    pending_returns = 0;
    if (character == 0x1B && rest.starts_with('[')) {  // A colour code, which ends in a letter.
      rest.remove_prefix(std::min(rest.find_first_not_of("0123456789;?", 1), rest.size() - 1) + 1);
    } else if (const std::optional<char> ascii = ascii_for(character)) {
      text += *ascii;
    } else {
      text += before.substr(0, before.size() - rest.size());
    }
  }
  return text;
}

// Terminals draw tables with box characters. Their frames become blanks, and their uprights bars.
// A row of torchprof's tree has such characters too, but never at both ends.
void redraw_box(std::span<char> line) {
  const auto is_box = [](std::string_view bytes) {
    return bytes.starts_with("\xE2\x94") || bytes.starts_with("\xE2\x95");
  };
  constexpr size_t box_bytes = 3;
  const std::string_view text = trim({line.data(), line.size()});
  if (text.size() < 2 * box_bytes || !is_box(text)) return;
  if (!is_box(text.substr(text.size() - box_bytes))) return;
  for (size_t place = 0; place + box_bytes <= line.size(); ++place) {
    const std::string_view character(&line[place], box_bytes);
    if (!is_box(character)) continue;
    const bool is_upright = character == "│" || character == "┃" || character == "║";
    std::memcpy(&line[place], is_upright ? "|  " : "   ", box_bytes);
  }
}

// A code listing copied from a web page becomes a table of one column: "| text | |".
std::string_view without_web_bars(std::string_view line) {
  if (!line.starts_with("| ")) return line;
  const std::string_view inner = line.substr(2, line.find_last_not_of("| \t") - 1);
  const bool is_wrapped = trim(line).ends_with('|') && !contains(inner, "|");
  return is_wrapped ? inner : line;
}

std::string read_content(profile::ByteStream& stream, ReadLimits& limits) {
  const auto is_control = [](char byte) { return byte > 0 && byte < '\a'; };
  if (std::ranges::count_if(decode_text(stream.peek(4096)), is_control) > 2) {
    throw Error(stream.name() +
                " is a binary file of no kind that we know; give a profiler's file, or a table of "
                "times");
  }
  std::string bytes;
  while (const size_t count = stream.read(bytes, 1 << 20)) {
    limits.count(ReadLimits::text_bytes, count);
    if (std::ssize(bytes) > largest_text_bytes) {
      throw Error(fmt::format("{} is text of over {} MiB; cut it down to its table", stream.name(),
                              largest_text_bytes >> 20));
    }
  }
  if (!stream.damage().empty()) throw Error(stream.name() + " cannot be read: " + stream.damage());
  bytes = decode_text(bytes);
  return make_plain(bytes);
}

// Leaves out the lines that are now blank, and marks those that follow them.
void drop_blank_lines(std::vector<Line>& lines) {
  std::erase_if(lines, [](const Line& line) { return trim(line.text).empty(); });
  for (size_t index = 1; index < lines.size(); ++index) {
    lines[index].follows_blank_line = lines[index].number > lines[index - 1].number + 1;
  }
}

}  // namespace

bool PastedText::mentions(std::string_view part) const {
  return memmem(content->data(), content->size(), part.data(), part.size()) != nullptr;
}

bool PastedText::mentions_in_any_case(std::string_view part) const {
  // The content has no zero byte, which would end the search.
  return strcasestr(content->c_str(), std::string(part).c_str()) != nullptr;
}

PastedText read_pasted_text(profile::ByteStream& stream, ReadLimits& limits) {
  PastedText text{stream.name(), std::make_unique<std::string>(read_content(stream, limits))};
  std::string& content = *text.content;
  uint32_t number = 1;
  for (size_t start = 0, end = 0; start < content.size(); start = end + 1, ++number) {
    end = std::min(content.find('\n', start), content.size());
    if (end - start > longest_line_bytes) {
      throw Error(fmt::format("{}, line {}, is over {} MiB long, which no row of a table is",
                              text.name, number, longest_line_bytes >> 20));
    }
    const std::string_view line = std::string_view(content).substr(start, end - start);
    if (trim(line).empty()) continue;
    limits.count(ReadLimits::lines);
    text.lines.push_back({line, number});
  }
  remove_log_prefixes(text.lines);
  for (Line& line : text.lines) {
    line.text = without_web_bars(line.text);
    redraw_box({content.data() + (line.text.data() - content.data()), line.text.size()});
  }
  drop_blank_lines(text.lines);
  return text;
}

std::vector<std::string_view> words_of(std::string_view line) {
  std::vector<std::string_view> words;
  for (size_t start = 0; (start = line.find_first_not_of(" \t", start)) != std::string_view::npos;
       start += words.back().size()) {
    words.push_back(line.substr(start, line.find_first_of(" \t", start) - start));
  }
  return words;
}

std::string_view from_word_to_word(std::string_view first, std::string_view last) {
  return {first.begin(), last.end()};
}

bool is_rule(std::string_view line) {
  return line.find_first_not_of("-=+|:,;\" \t") == std::string_view::npos;
}

}  // namespace layerprof::import
