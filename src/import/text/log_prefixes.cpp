#include "import/text/log_prefixes.h"

#include <algorithm>
#include <vector>

#include "import/text/quantities.h"
#include "platform/text.h"

namespace layerprof::import {
namespace {

constexpr size_t longest_prefix = 256;
constexpr std::string_view digits = "0123456789";

// "2026-01-05", "12:00:01,123", "2026-01-05T12:00:01.123Z".
bool is_timestamp(std::string_view word) {
  const auto marks = [word](char mark) { return std::ranges::count(word, mark); };
  return word.size() >= 8 && is_digits(word.substr(0, 2)) &&
         word.find_first_not_of("0123456789-/:.,TZ+") == std::string_view::npos &&
         (marks(':') >= 2 || marks('-') == 2 || marks('/') == 2) && marks(',') <= 1;
}

bool is_log_level(std::string_view word) {
  constexpr std::string_view levels[] = {"TRACE", "DEBUG",   "INFO",  "NOTICE",
                                         "WARN",  "WARNING", "ERROR", "CRITICAL"};
  return std::ranges::count(levels, word.substr(0, word.find(':'))) > 0;
}

// The length of one piece of a common logger's prefix, with the blank after it; or 0.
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
  if (close == std::string_view::npos) return 0;
  const std::string_view inside = trim(line.substr(1, close - 1));
  const bool is_tag = line[0] == '(' ? contains(inside, "pid=")
                                     : is_in_prefix || is_log_level(inside) || inside.size() == 1 ||
                                           inside.find_first_of(digits) != std::string_view::npos;
  size_t end = close + 1;
  if (line.substr(end).starts_with(':')) ++end;
  const bool runs_into_text =
      end < line.size() && end == close + 1 && !contains(" [", line.substr(end, 1));
  if (!is_tag || runs_into_text) return 0;
  return line.substr(end).starts_with(' ') ? end + 1 : end;
}

std::string_view without_common_prefix(std::string_view line) {
  size_t removed = 0;
  while (removed < std::min(line.size(), longest_prefix)) {
    const size_t length = prefix_piece(line.substr(removed, longest_prefix), removed > 0);
    if (length == 0) break;
    removed = std::min(removed + length, line.size());
  }
  return line.substr(removed);
}

// The length of a number at the start of `text`, with any blanks that pad it; or 0.
size_t padded_number(std::string_view text) {
  if (text.front() > '9') return 0;  // A letter, as most are.
  const size_t start = text.substr(0, 8).find_first_not_of(' ');
  if (start == std::string_view::npos) return 0;
  size_t end = start;
  while (end < text.size() && text[end] >= '0' && text[end] <= '9') ++end;
  return end > start ? end : 0;
}

// How far two lines are alike but for their numbers: a length in each.
std::pair<size_t, size_t> alike_lengths(std::string_view first, std::string_view second) {
  size_t in_first = 0;
  size_t in_second = 0;
  while (in_first < first.size() && in_second < second.size()) {
    const size_t first_number = padded_number(first.substr(in_first));
    const size_t second_number = padded_number(second.substr(in_second));
    const bool are_numbers = first_number > 0 && second_number > 0;
    if (!are_numbers && first[in_first] != second[in_second]) break;
    in_first += are_numbers ? first_number : 1;
    in_second += are_numbers ? second_number : 1;
  }
  return {in_first, in_second};
}

// What all the lines start with, up to a blank or a mark, and with at most one blank at its end.
std::string_view shared_start(std::span<const std::string_view> lines) {
  // The "==123==" that starts nvprof's lines is part of its format.
  std::string_view start = lines.front().substr(0, longest_prefix);
  start = start.substr(0, start.find("=="));
  for (const std::string_view line : lines.subspan(1)) {
    start = start.substr(0, alike_lengths(start, line).first);
  }
  start = start.substr(0, start.find_last_of(" \t:|]>)#") + 1);
  if (start.find_first_not_of(" \t|\"-=+") == std::string_view::npos) return {};
  return start.substr(0, start.find_last_not_of(" \t") + 2);
}

bool ends_like_log_prefix(std::string_view prefix) {
  prefix = trim(prefix);
  return !prefix.empty() && contains(":|]>)#-*/", prefix.substr(prefix.size() - 1));
}

// No row of a table is such a line, so any text that it shares with the rows is a prefix.
bool is_rule_or_banner(std::string_view line) {
  return (is_rule(line) && contains(line, "----")) || trim(line).starts_with("==");
}

// The words and cells at the start of a line.
std::vector<std::string> pieces_of(std::string_view line) {
  std::string text = to_lower(line.substr(0, longest_prefix));
  std::ranges::replace_if(
      text, [](char symbol) { return contains(",;|\"()[]_", {&symbol, 1}); }, ' ');
  const std::vector<std::string_view> words = words_of(text);
  return {words.begin(), words.end()};
}

bool starts_with_digit(const std::string& piece) { return is_digits(piece.substr(0, 1)); }

// Rows of figures are alike too, but for their numbers. So there must be headings above them.
bool are_headings_and_row(std::string_view first, std::string_view second) {
  const auto is_about_time = [](const std::string& piece) {
    constexpr std::string_view words[] = {"time", "latency", "duration", "elapsed", "cpu"};
    return std::ranges::count(words, piece) > 0 || unit_digits(piece);
  };
  const auto has_own_unit = [](const std::string& piece) {
    return is_time(piece, std::nullopt) || unit_digits(piece);
  };
  const std::vector<std::string> headings = pieces_of(first);
  const std::vector<std::string> cells = pieces_of(second);
  const bool is_row = is_rule(second) || std::ranges::any_of(cells, starts_with_digit) ||
                      std::ranges::count(cells, "%") > 0 ||
                      std::ranges::all_of(cells, is_about_time) || contains(second, "|");
  return is_row && headings.size() >= 2 && std::ranges::none_of(headings, starts_with_digit) &&
         (std::ranges::any_of(headings, is_about_time) || std::ranges::any_of(cells, has_own_unit));
}

// The prefix of a table that starts at the first of these lines, if there is one.
std::string_view prefix_of_table(std::span<const Line> lines) {
  constexpr size_t lines_compared = 3;
  std::vector<std::string_view> texts;
  for (const Line& line : lines.first(std::min(lines.size(), lines_compared))) {
    texts.push_back(line.text);
  }
  const std::string_view prefix = texts.size() < 2 ? "" : shared_start(texts);
  if (prefix.empty() || contains(prefix, "%")) return {};
  const std::string_view rest = texts.front().substr(prefix.size());
  const bool is_log_like =
      ends_like_log_prefix(prefix) || prefix.find_first_of(digits) != std::string_view::npos;
  if (is_rule_or_banner(rest)) return prefix;
  const bool has_headings =
      is_log_like && are_headings_and_row(rest, without_prefix(texts[1], prefix));
  return has_headings ? prefix : "";
}

}  // namespace

std::string_view without_prefix(std::string_view line, std::string_view prefix) {
  // An empty line may have lost the blank that ends its prefix.
  const auto [matched, length] = alike_lengths(prefix, line);
  const bool has_prefix =
      matched == prefix.size() || (length == line.size() && trim(prefix.substr(matched)).empty());
  return has_prefix ? line.substr(length) : line;
}

std::string_view shared_log_prefix(std::span<const std::string_view> lines) {
  if (lines.size() < 2) return {};
  std::string_view prefix = shared_start(lines);
  while (!prefix.empty() && !(prefix.ends_with(' ') && ends_like_log_prefix(prefix))) {
    prefix.remove_suffix(1);
  }
  return prefix;
}

void remove_log_prefixes(std::span<Line> lines) {
  const auto shorten = [](Line& line, std::string_view rest) {
    line.had_prefix = line.had_prefix || rest.size() < line.text.size();
    line.text = rest;
  };
  for (Line& line : lines) shorten(line, without_common_prefix(line.text));

  std::string_view prefix;
  for (size_t index = 0; index < lines.size(); ++index) {
    Line& line = lines[index];
    if (without_prefix(line.text, prefix).size() == line.text.size()) {
      const std::string_view found = prefix_of_table(lines.subspan(index));
      if (found.empty()) continue;
      prefix = found;
      // A table's title may have the prefix too.
      for (size_t above = index - std::min<size_t>(index, 8); above < index; ++above) {
        shorten(lines[above], without_prefix(lines[above].text, prefix));
      }
    }
    shorten(line, without_common_prefix(without_prefix(line.text, prefix)));
  }
}

}  // namespace layerprof::import
