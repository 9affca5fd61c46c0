#include "import/text/pasted_text.h"

#include <fmt/format.h>

#include <algorithm>

#include "graph/op_set.h"
#include "platform/error.h"
#include "platform/text.h"
#include "platform/unicode.h"

namespace layerprof::import {
namespace {

constexpr size_t npos = std::string_view::npos;
constexpr size_t largest_text_bytes = 256 << 20;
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
  int pending_returns = 0;  // Windows may put one or two before a line feed.
  while (!rest.empty()) {
    const std::string_view before = rest;
    const char32_t character = take_character(rest);
    if (is_invisible(character)) continue;
    if (character == '\r') {
      ++pending_returns;
      continue;
    }
    if (character != '\n') text.append(pending_returns, '\n');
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

// "2026-01-05", "12:00:01,123", "2026-01-05T12:00:01.123Z".
bool is_timestamp(std::string_view word) {
  const auto marks = [word](char mark) { return std::ranges::count(word, mark); };
  return word.size() >= 8 && is_digits(word.substr(0, 2)) &&
         word.find_first_not_of("0123456789-/:.,TZ+") == npos &&
         (marks(':') >= 2 || marks('-') == 2 || marks('/') == 2) && marks(',') <= 1;
}

bool is_log_level(std::string_view word) {
  static const graph::OpSet levels("TRACE DEBUG INFO NOTICE WARN WARNING ERROR CRITICAL");
  return levels.contains(word.substr(0, word.find(':')));
}

// The length of one piece of a log's prefix, with the blank after it; or 0.
size_t prefix_piece(std::string_view line, bool is_in_prefix) {
  const size_t word_end = std::min(line.find(' '), line.size());
  const std::string_view word = line.substr(0, word_end);
  if (is_log_level(word) && std::ranges::count(word, ':') >= 2) {  // Python's "INFO:root:text".
    return word.find(':', word.find(':') + 1) + 1;
  }
  const bool names_logger = is_in_prefix && (word == "-" || word.ends_with(']') ||
                                             (word.ends_with(':') && contains(word, ".py")));
  if (is_timestamp(word) || is_log_level(word) || names_logger || word == ">") return word_end + 1;
  if (!line.starts_with('[') && !line.starts_with('(')) return 0;
  const size_t close = line.substr(0, 80).find(line[0] == '[' ? ']' : ')');
  if (close == npos) return 0;
  const std::string_view inside = trim(line.substr(1, close - 1));
  const bool is_tag = line[0] == '(' ? contains(inside, "pid=")
                                     : is_in_prefix || is_log_level(inside) || inside.size() == 1 ||
                                           inside.find_first_of("0123456789") != npos;
  size_t end = close + 1;
  if (line.substr(end).starts_with(':')) ++end;
  if (!is_tag || (end < line.size() && end == close + 1 && !contains(" [", line.substr(end, 1))))
    return 0;
  return line.substr(end).starts_with(' ') ? end + 1 : end;
}

std::string_view undecorate(std::string_view line) {
  bool is_in_prefix = false;
  while (const size_t length = line.empty() ? 0 : prefix_piece(line, is_in_prefix)) {
    line.remove_prefix(std::min(length, line.size()));
    is_in_prefix = true;
  }
  // A code listing copied from a web page becomes a table of one column: "| text | |".
  if (!line.starts_with("| ")) return line;
  const std::string_view inner = line.substr(2, line.find_last_not_of("| \t") - 1);
  const bool is_wrapped = trim(line).ends_with('|') && !contains(inner, "|");
  return is_wrapped ? inner : line;
}

}  // namespace

bool PastedText::mentions(std::string_view part) const {
  return std::ranges::any_of(lines, [part](const auto& line) { return contains(line, part); });
}

PastedText read_pasted_text(profile::ByteStream& stream) {
  const auto refuse = [&stream](const std::string& what) { return Error(stream.name() + what); };
  const auto is_control = [](unsigned char byte) { return byte > 0 && byte < '\a'; };
  if (std::ranges::count_if(decode_text(stream.peek(4096)), is_control) > 2) {
    throw refuse(
        " is a binary file of no kind that we know; give a profiler's file, or a table of times");
  }
  std::string bytes;
  if (stream.read(bytes, largest_text_bytes + 1) > largest_text_bytes) {
    throw refuse(
        fmt::format(" is text of over {} MiB; cut it down to its table", largest_text_bytes >> 20));
  }
  if (!stream.damage().empty()) throw refuse(" cannot be read: " + stream.damage());

  PastedText text{.name = stream.name()};
  const std::string decoded = make_plain(decode_text(bytes));
  for (const std::string_view line : split(decoded, '\n')) {
    if (line.size() > longest_line_bytes) {
      throw refuse(fmt::format(", line {}, is over {} MiB long, as no row of a table is",
                               text.lines.size() + 1, longest_line_bytes >> 20));
    }
    text.lines.emplace_back(undecorate(line));
  }
  return text;
}

std::vector<std::string_view> words_of(std::string_view line) {
  std::vector<std::string_view> words;
  for (size_t start = 0; (start = line.find_first_not_of(" \t", start)) != npos;
       start += words.back().size()) {
    words.push_back(line.substr(start, line.find_first_of(" \t", start) - start));
  }
  return words;
}

std::string_view from_word_to_word(std::string_view first, std::string_view last) {
  return {first.begin(), last.end()};
}

}  // namespace layerprof::import
