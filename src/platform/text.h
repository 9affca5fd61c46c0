// Small operations on UTF-8 text.
#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace layerprof {

// Keeps empty pieces, so that there is always one more piece than separators.
std::vector<std::string_view> split(std::string_view text, char separator);

std::string_view trim(std::string_view text);

std::string to_lower(std::string_view text);

inline bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

// True for one or more ASCII digits and nothing else.
bool is_digits(std::string_view text);

// The whole of `text` as a number, or nothing.
template <typename Number>
std::optional<Number> parse_number(std::string_view text) {
  Number value{};
  const char* const end = std::to_address(text.end());
  const auto [stop, error] = std::from_chars(std::to_address(text.begin()), end, value);
  if (error != std::errc() || stop != end) return std::nullopt;
  return value;
}

// The first whole number after `label` in a listing such as /proc/meminfo.
std::optional<int64_t> number_after(std::string_view text, std::string_view label);

// Takes one character off the front of non-empty `text`. A byte that is not UTF-8 gives U+FFFD.
char32_t take_character(std::string_view& text);

// Replaces each byte that is not UTF-8 by U+FFFD.
std::string to_valid_utf8(std::string_view text);

// "1 run", "2 runs".
std::string counted(int64_t count, std::string_view noun);

// "512 B", "3.21 GB".
std::string format_bytes(double bytes);

// Three significant digits and a decimal prefix: "236M", "3.63G".
std::string format_quantity(double value);

}  // namespace layerprof
