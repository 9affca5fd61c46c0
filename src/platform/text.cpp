#include "platform/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cassert>

namespace layerprof {
namespace {

constexpr char32_t replacement_character = 0xFFFD;

bool is_digit(char character) { return character >= '0' && character <= '9'; }

std::pair<std::string, std::string_view> with_prefix(double value) {
  constexpr std::array<std::string_view, 7> prefixes = {"", "k", "M", "G", "T", "P", "E"};
  size_t prefix = 0;
  while (value >= 999.5 && prefix + 1 < prefixes.size()) {
    value /= 1000;
    ++prefix;
  }
  int decimals = 2;
  if (value >= 9.995) decimals = 1;
  if (value >= 99.95 || prefix == 0) decimals = 0;
  return {fmt::format("{:.{}f}", value, decimals), prefixes[prefix]};
}

}  // namespace

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  for (;;) {
    const size_t end = text.find(separator);
    pieces.push_back(text.substr(0, end));
    if (end == std::string_view::npos) return pieces;
    text.remove_prefix(end + 1);
  }
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n";
  const size_t first = text.find_first_not_of(blanks);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(blanks) - first + 1);
}

std::string to_lower(std::string_view text) {
  std::string lower(text);
  for (char& character : lower) {
    if (character >= 'A' && character <= 'Z') character = static_cast<char>(character - 'A' + 'a');
  }
  return lower;
}

bool is_digits(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, is_digit);
}

std::optional<int64_t> number_after(std::string_view text, std::string_view label) {
  const size_t place = text.find(label);
  if (place == std::string_view::npos) return std::nullopt;
  const std::string_view rest = trim(text.substr(place + label.size()));
  return parse_number<int64_t>(rest.substr(0, rest.find_first_not_of("-0123456789")));
}

char32_t take_character(std::string_view& text) {
  assert(!text.empty());
  const auto lead = static_cast<unsigned char>(text.front());
  text.remove_prefix(1);
  if (lead < 0x80) return lead;
  if (lead < 0xC2 || lead > 0xF4) return replacement_character;

  size_t trailing = 1;
  if (lead >= 0xE0) trailing = lead >= 0xF0 ? 3 : 2;
  if (text.size() < trailing) return replacement_character;
  char32_t character = lead & (0x3FU >> trailing);
  for (const char byte : text.substr(0, trailing)) {
    if ((byte & 0xC0) != 0x80) return replacement_character;
    character = character << 6 | (byte & 0x3F);
  }
  constexpr std::array<char32_t, 4> smallest_by_length = {0, 0x80, 0x800, 0x10000};
  const bool is_surrogate = character >= 0xD800 && character <= 0xDFFF;
  if (character < smallest_by_length[trailing] || character > 0x10FFFF || is_surrogate) {
    return replacement_character;
  }
  text.remove_prefix(trailing);
  return character;
}

std::string to_valid_utf8(std::string_view text) {
  std::string valid;
  valid.reserve(text.size());
  while (!text.empty()) {
    const std::string_view before = text;
    if (take_character(text) == replacement_character) {
      valid += "\uFFFD";
    } else {
      valid += before.substr(0, before.size() - text.size());
    }
  }
  return valid;
}

std::string counted(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string format_bytes(double bytes) {
  const auto [digits, prefix] = with_prefix(bytes);
  return fmt::format("{} {}B", digits, prefix);
}

std::string format_quantity(double value) {
  const auto [digits, prefix] = with_prefix(value);
  return fmt::format("{}{}", digits, prefix);
}

}  // namespace layerprof
