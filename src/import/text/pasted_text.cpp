#include "import/text/pasted_text.h"

#include <fmt/format.h>

#include <algorithm>

#include "graph/op_set.h"
#include "platform/error.h"
#include "platform/text.h"

namespace layerprof::import {
namespace {

constexpr size_t npos = std::string_view::npos;
constexpr size_t largest_text_bytes = 256 << 20;
constexpr size_t longest_line_bytes = 1 << 20;

void append_utf8(char32_t character, std::string& text) {
  if (character < 0x80) return text.push_back(static_cast<char>(character));
  int trailing = character < 0x800 ? 1 : 2;
  if (character >= 0x10000) trailing = 3;
  text += static_cast<char>(0xFF80U >> trailing | character >> (6 * trailing));
  while (trailing-- > 0) text += static_cast<char>(0x80 | (character >> (6 * trailing) & 0x3F));
}

std::string from_utf16(std::string_view bytes, bool is_big_endian) {
  std::string text;
  char32_t pending = 0;
  for (size_t place = 0; place + 1 < bytes.size(); place += 2) {
    const auto high = static_cast<unsigned char>(bytes[place + (is_big_endian ? 0 : 1)]);
    const char32_t unit =
        high << 8 | static_cast<unsigned char>(bytes[place + (is_big_endian ? 1 : 0)]);
    if (unit >= 0xD800 && unit < 0xDC00) {
      pending = 0x10000 + ((unit - 0xD800) << 10);
    } else {
      append_utf8(unit >= 0xDC00 && unit < 0xE000 ? pending + unit - 0xDC00 : unit, text);
    }
  }
  return text;
}

// A byte that is not UTF-8 is taken for Latin-1, in which Windows writes "µs" and "±".
std::string decode(std::string bytes) {
  if (bytes.size() >= 4) {
    const bool is_big_endian =
        bytes.starts_with("\xFE\xFF") || (bytes[0] == 0 && bytes[2] == 0 && bytes[1] != 0);
    const bool is_little_endian =
        bytes.starts_with("\xFF\xFE") || (bytes[1] == 0 && bytes[3] == 0 && bytes[0] != 0);
    if (is_big_endian || is_little_endian) bytes = from_utf16(bytes, is_big_endian);
  }
  std::string text;
  text.reserve(bytes.size());
  for (std::string_view rest = bytes; !rest.empty();) {
    const std::string_view before = rest;
    char32_t character = take_character(rest);
    if (before.size() - rest.size() == 1) character = static_cast<unsigned char>(before.front());
    if (character == 0xA0 || character == 0x202F || character == 0x2009) character = ' ';
    if (character > 0xFF00 && character < 0xFF5F) character -= 0xFEE0;  // Full-width ASCII.
    if (character == 0x2019) character = '\'';
    if (character == '\r')
      character = rest.starts_with('\n') || rest.starts_with("\r\n") ? 0xFEFF : '\n';
    if (character == 0x1B && rest.starts_with('[')) {  // A colour code, which ends in a letter.
      rest.remove_prefix(std::min(rest.find_first_not_of("0123456789;?", 1), rest.size() - 1) + 1);
    } else if (character != 0xFEFF && character != 0x200B && character != 0x1A) {
      append_utf8(character, text);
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

PastedText read_pasted_text(profile::ByteStream& stream) {
  const auto refuse = [&stream](const std::string& what) { return Error(stream.name() + what); };
  const auto is_control = [](unsigned char byte) { return byte < '\a'; };
  if (std::ranges::count_if(decode(std::string(stream.peek(4096))), is_control) > 2) {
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
  const std::string decoded = decode(std::move(bytes));
  for (const std::string_view line : split(decoded, '\n')) {
    if (line.size() > longest_line_bytes) {
      throw refuse(fmt::format(", line {}, is over {} MiB long, as no row of a table is",
                               text.lines.size() + 1, longest_line_bytes >> 20));
    }
    std::erase(text.lines.emplace_back(undecorate(line)), '\0');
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
