#include "import/text/quantities.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <string>

#include "platform/error.h"
#include "platform/text.h"

namespace layerprof::import {
namespace {

constexpr std::string_view decimal_digits = "0123456789";

}  // namespace

std::optional<int> unit_digits(std::string_view unit) {
  static const std::map<std::string, int> prefixes = {{"n", 0}, {"nano", 0},  {"u", 3},
                                                      {"µ", 3}, {"μ", 3},     {"micro", 3},
                                                      {"m", 6}, {"milli", 6}, {"", 9}};
  unit = trim(unit);
  if (unit.size() > std::string_view("milliseconds").size()) return std::nullopt;
  const std::string lower = to_lower(unit);
  for (const std::string_view second : {"seconds", "second", "secs", "sec", "s"}) {
    if (!lower.ends_with(second)) continue;
    const auto prefix = prefixes.find(lower.substr(0, lower.size() - second.size()));
    if (prefix != prefixes.end()) return prefix->second;
  }
  return std::nullopt;
}

std::optional<int> unit_in_heading(std::string_view heading) {
  heading = trim(heading);
  if (heading.ends_with(')') || heading.ends_with(']')) heading.remove_suffix(1);
  const size_t before = heading.find_last_of(" _([,");  // Not "/": "items/s" is no time.
  return unit_digits(heading.substr(before + 1));
}

std::optional<int64_t> scale_decimal(std::string_view number, int digits) {
  const bool is_negative = number.starts_with('-');
  if (is_negative || number.starts_with('+')) number.remove_prefix(1);
  size_t length = 0;
  size_t point = std::string_view::npos;
  for (; length < number.size(); ++length) {
    if (number[length] == '.' && point == std::string_view::npos) {
      point = length;
    } else if (number[length] < '0' || number[length] > '9') {
      break;
    }
  }
  if (length == (point == std::string_view::npos ? 0 : 1)) return std::nullopt;
  if (std::string_view exponent = number.substr(length); !exponent.empty()) {
    if (exponent[0] != 'e' && exponent[0] != 'E') return std::nullopt;
    exponent.remove_prefix(exponent.substr(1).starts_with('+') ? 2 : 1);
    const std::optional<int8_t> power = parse_number<int8_t>(exponent);
    if (!power) return std::nullopt;
    digits += *power;
  }

  // Takes the digits that stand before the point once it has moved, and one more to round by.
  int64_t wanted = static_cast<int64_t>(std::min(point, length)) + digits;
  int64_t value = 0;
  for (size_t place = 0; wanted >= 0; ++place, --wanted) {
    if (place == point) ++place;
    const int digit = place < length ? number[place] - '0' : 0;
    const bool overflows = wanted > 0 ? __builtin_mul_overflow(value, 10, &value) ||
                                            __builtin_add_overflow(value, digit, &value)
                                      : __builtin_add_overflow(value, digit >= 5 ? 1 : 0, &value);
    if (overflows) return std::nullopt;
  }
  return is_negative ? -value : value;
}

std::optional<DecimalMark> mark_shown_by(std::string_view cell) {
  const size_t start = cell.find_first_of(decimal_digits);
  if (start == std::string_view::npos) return std::nullopt;
  const std::string_view number =
      cell.substr(start, cell.find_first_not_of("0123456789.,", start) - start);
  const size_t last = number.find_last_of(".,");
  if (last == std::string_view::npos) return std::nullopt;
  const bool is_comma = number[last] == ',';
  const size_t first = number.find_first_of(".,");
  if (first != last && number[first] == number[last]) {  // Only thousands repeat their mark.
    return is_comma ? DecimalMark::point : DecimalMark::comma;
  }
  const bool has_exponent = cell.find_first_of("eE", start) == start + number.size();
  const bool may_be_thousands = !has_exponent && first == last && number.size() - last == 4 &&
                                last <= 3 && !number.starts_with('0');
  if (may_be_thousands) return std::nullopt;
  return is_comma ? DecimalMark::comma : DecimalMark::point;
}

void DecimalMarkFinder::add(size_t line, std::string_view cell) {
  if (!is_time(cell, 0)) return;
  const std::optional<DecimalMark> shown = mark_shown_by(cell);
  const auto place = [&] { return fmt::format("{}, line {}: '{}'", file_, line, cell); };
  if (shown && mark_ && shown != mark_) {
    throw Error(place() +
                " has another decimal mark than the rows before it; write them all with a point");
  }
  if (shown) mark_ = shown;
  if (!shown && first_doubt_.empty() && contains(cell, ",")) first_doubt_ = place();
}

DecimalMark DecimalMarkFinder::mark() const {
  if (!mark_ && !first_doubt_.empty()) {
    throw Error(first_doubt_ +
                " may have a decimal comma or a thousands separator; write the times with a "
                "decimal point, and no separators");
  }
  return mark_.value_or(DecimalMark::point);
}

bool is_time(std::string_view text, std::optional<int> unit) {
  return parse_time(text, unit, DecimalMark::point) || parse_time(text, unit, DecimalMark::comma);
}

std::optional<profile::Nanoseconds> parse_time(std::string_view text, std::optional<int> unit,
                                               DecimalMark mark) {
  constexpr size_t longest_number = 64;
  text = trim(text);
  if (text.size() > longest_number) return std::nullopt;
  const size_t end = text.find_last_of(decimal_digits) + 1;
  if (end == 0) return std::nullopt;
  if (end < text.size()) unit = unit_digits(text.substr(end));
  if (!unit) return std::nullopt;
  std::string number(text.substr(0, end));
  const char grouping = mark == DecimalMark::comma ? '.' : ',';
  for (size_t place = 0; (place = number.find_first_of(std::string{grouping, ' ', '\'', '_'},
                                                       place)) != std::string_view::npos;) {
    const size_t group_end =
        std::min(number.find_first_not_of(decimal_digits, place + 1), number.size());
    // In India all groups but the last have two digits: "12,34,567".
    const bool is_followed = group_end < number.size() && number[group_end] == number[place];
    const size_t digits = group_end - place - 1;
    if (place == 0 || (digits != 3 && (digits != 2 || !is_followed))) return std::nullopt;
    number.erase(place, 1);
  }
  std::ranges::replace(number, ',', '.');
  const std::optional<int64_t> time = scale_decimal(number, *unit);
  return time >= 0 && time <= longest_time ? time : std::nullopt;
}

std::optional<profile::Nanoseconds> parse_printed_time(std::string_view text,
                                                       std::optional<int> unit) {
  const size_t last = text.find_last_of(".,");
  const bool is_comma = last != std::string_view::npos && text[last] == ',';
  return parse_time(text, unit, is_comma ? DecimalMark::comma : DecimalMark::point);
}

std::optional<profile::Nanoseconds> parse_nanoseconds(std::string_view text) {
  const DecimalMark unused = contains(text, ".") ? DecimalMark::comma : DecimalMark::point;
  return parse_time(text, 0, mark_shown_by(text).value_or(unused));
}

std::optional<double> parse_count(std::string_view text, DecimalMark mark) {
  text = trim(text);
  if (text.empty() || !is_digits(text.substr(text.size() - 1))) return std::nullopt;
  const auto thousandths = parse_time(text, 3, mark_shown_by(text).value_or(mark));
  return thousandths ? std::optional(static_cast<double>(*thousandths) / 1000) : std::nullopt;
}

std::optional<double> parse_whole_count(std::string_view text) {
  return parse_count(text, contains(text, ".") ? DecimalMark::comma : DecimalMark::point);
}

std::optional<double> parse_percent(std::string_view text) {
  std::string number(trim(text.substr(0, text.find('%'))));
  std::ranges::replace(number, ',', '.');
  const std::optional<double> percent = parse_number<double>(number);
  return percent >= 0.0 && percent <= 100.0 ? percent : std::nullopt;
}

}  // namespace layerprof::import
