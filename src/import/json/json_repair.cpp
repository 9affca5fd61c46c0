#include "import/json/json_repair.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "platform/text.h"

namespace layerprof::import {
namespace {

constexpr std::string_view blanks = " \t\r\n";

// The longest run of blanks that is skipped. Without a bound, searches could take quadratic time.
constexpr size_t longest_gap = 256;

std::string_view skip_blanks(std::string_view text) {
  return text.substr(
      std::min({text.substr(0, longest_gap).find_first_not_of(blanks), longest_gap, text.size()}));
}

char previous_symbol(std::string_view text, size_t place) {
  const std::string_view before =
      text.substr(0, place).substr(place - std::min(place, longest_gap));
  const size_t found = before.find_last_not_of(blanks);
  return found == std::string_view::npos ? '\0' : before[found];
}

// The key, if the text starts with `"key":`. Otherwise empty.
std::string_view key_at(std::string_view text) {
  constexpr size_t longest_key = 64;
  const size_t end = text.substr(0, longest_key).find('"', 1);
  if (!text.starts_with('"') || end == std::string_view::npos ||
      !skip_blanks(text.substr(end + 1)).starts_with(':')) {
    return {};
  }
  return text.substr(1, end - 1);
}

// A brace followed by a quoted key cannot be inside a string, where the quote would be escaped.
bool starts_event(std::string_view text, size_t place) {
  constexpr std::string_view first_keys[] = {"ph",  "name", "cat", "args", "ts",
                                             "pid", "tid",  "dur", "bp"};
  return std::ranges::count(first_keys, key_at(skip_blanks(text.substr(place + 1)))) > 0;
}

// Whether a quote that `rest` follows can be the end of a string.
bool can_end_string(std::string_view rest, bool is_key, bool is_in_array) {
  rest = skip_blanks(rest);
  if (rest.empty() || is_key) return rest.empty() || rest.starts_with(':');
  const std::string_view next = skip_blanks(rest.substr(1));
  if (rest.starts_with(is_in_array ? ']' : '}'))
    return next.empty() || contains(",]}{", next.substr(0, 1));
  return rest.starts_with(',') && (is_in_array || next.starts_with('}') || !key_at(next).empty());
}

size_t length_of_escape(std::string_view text) {
  if (text.size() < 2) return 0;
  if (contains("\"\\/bfnrt", text.substr(1, 1))) return 2;
  const bool is_code = text[1] == 'u' && text.size() >= 6 &&
                       std::ranges::all_of(text.substr(2, 4), [](unsigned char digit) {
                         return std::isxdigit(digit);
                       });
  return is_code ? 6 : 0;
}

// Copies the string that starts at `place`, and returns the place after it.
size_t copy_string(std::string_view text, size_t place, bool is_key, bool is_in_array,
                   std::string& json) {
  json += text[place++];
  while (place < text.size()) {
    const std::string_view rest = text.substr(place);
    const size_t escape = rest.starts_with('\\') ? length_of_escape(rest) : 0;
    // A Windows path may end in a backslash, which then seems to escape the closing quote.
    const bool hides_end = rest.starts_with("\\\"") && !is_key && !is_in_array &&
                           skip_blanks(rest.substr(2)).starts_with(',') &&
                           can_end_string(rest.substr(2), false, false);
    if (escape > 0 && !hides_end) {
      json += rest.substr(0, escape);
      place += escape;
      continue;
    }
    ++place;
    if (rest.starts_with('"') && can_end_string(rest.substr(1), is_key, is_in_array)) {
      json += '"';
      break;
    }
    if (rest.starts_with('"') || rest.starts_with('\\')) json += '\\';
    const auto byte = static_cast<unsigned char>(rest.front());
    json += byte < ' ' ? fmt::format("\\u{:04x}", byte) : std::string(1, rest.front());
  }
  return place;
}

}  // namespace

size_t find_event(std::string_view text, size_t from) {
  for (size_t place = text.find('{', from); place != std::string_view::npos;
       place = text.find('{', place + 1)) {
    if (starts_event(text, place) && previous_symbol(text, place) != ':') return place;
  }
  return std::string_view::npos;
}

size_t find_last_event(std::string_view text) {
  for (size_t place = text.rfind('{'); place != std::string_view::npos && place > 0;
       place = text.rfind('{', place - 1)) {
    if (starts_event(text, place) && previous_symbol(text, place) == ',') return place;
  }
  return std::string_view::npos;
}

RepairedEvent repair_event(std::string_view text) {
  std::string json;
  std::string open_brackets;
  for (size_t place = 0; place < text.size() && std::ssize(open_brackets) <= deepest_json;) {
    const char symbol = text[place];
    if (symbol == '"') {
      const bool is_in_array = open_brackets.ends_with('[');
      place = copy_string(text, place, !is_in_array && previous_symbol(text, place) != ':',
                          is_in_array, json);
      continue;
    }
    ++place;
    const bool is_trailing_comma =
        symbol == ',' && skip_blanks(text.substr(place)).substr(0, 1).find_first_of("]}") == 0;
    if (!is_trailing_comma) json += symbol;
    if (symbol == '{' || symbol == '[') open_brackets += symbol;
    if ((symbol == '}' || symbol == ']') && !open_brackets.empty()) open_brackets.pop_back();
    if (open_brackets.empty()) {
      json = to_valid_utf8(json);
      const bool was_changed = json != text.substr(0, place);
      return {std::move(json), place, was_changed};
    }
  }
  return {.length = text.size()};
}

}  // namespace layerprof::import
