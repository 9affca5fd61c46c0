// Times and numbers as they are written in tables.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "profile/profile.h"

namespace layerprof::import {

// A unit of time is ten to this power, in nanoseconds.
inline constexpr int microsecond_digits = 3;
inline constexpr int millisecond_digits = 6;

// Eleven days. No row of a table is longer, and it leaves room to add rows up.
inline constexpr int64_t longest_time = 1'000'000'000'000'000;

// "ms", "µs", "usec", "seconds".
std::optional<int> unit_digits(std::string_view unit);

// The unit that a heading ends in: "Time (ms)", "time [us]", "self_ms".
std::optional<int> unit_in_heading(std::string_view heading);

// A decimal times ten to the power `digits`, rounded. It is exact, as going through a double is
// not.
std::optional<int64_t> scale_decimal(std::string_view number, int digits);

enum class DecimalMark { point, comma };

// What a number shows of the mark that its table uses. "1,234" shows nothing.
std::optional<DecimalMark> mark_shown_by(std::string_view cell);

// Works out the one mark of a file's times. Its Errors name the cell, by a line that counts from 0.
class DecimalMarkFinder {
 public:
  explicit DecimalMarkFinder(std::string file) : file_(std::move(file)) {}

  // Passes over a cell that is no number. Throws if it contradicts those before it.
  void add(size_t line, std::string_view cell);
  // Throws if some cell has a comma, and none shows what that means.
  DecimalMark mark() const;

 private:
  std::string file_;
  std::optional<DecimalMark> mark_;
  std::string first_doubt_;
};

// Under either mark.
bool is_time(std::string_view text, std::optional<int> unit);

// "2.3000ms", "1 234,5 µs", or with `unit` a bare number. Nothing for a negative or absurd time.
std::optional<profile::Nanoseconds> parse_time(std::string_view text, std::optional<int> unit,
                                               DecimalMark mark);

// A time with its unit, from a tool that never groups thousands, so that any comma is the mark.
std::optional<profile::Nanoseconds> parse_printed_time(std::string_view text);

std::optional<double> parse_count(std::string_view text);

// A share of a whole: "21.80%", "21,8".
std::optional<double> parse_percent(std::string_view text);

}  // namespace layerprof::import
