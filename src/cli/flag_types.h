// The kinds of flag that several commands take: counts, percentages and repeatable values.
#pragma once

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <optional>
#include <string>
#include <vector>

#include "platform/error.h"
#include "platform/text.h"

namespace layerprof::cli {

inline constexpr int most_threads = 4096;
inline constexpr int most_count = 1'000'000'000;

// CLI11's own conversion reads "010" as eight, and its messages name C++ types.
inline CLI::Option* add_count(CLI::App& command, const std::string& flag, std::optional<int>& count,
                              int least, int most, const std::string& help) {
  const auto store = [flag, &count, least, most](const std::string& text) {
    count = parse_number<int>(text);
    if (count && *count >= least && *count <= most) return;
    throw UsageError(
        fmt::format("{} {}: give a whole number from {} to {}", flag, text, least, most));
  };
  return command.add_option_function<std::string>(flag, store, help)->type_name("N");
}

inline void add_percentage(CLI::App& command, const std::string& flag,
                           std::optional<double>& percent, const std::string& help) {
  const auto store = [flag, &percent](const std::string& text) {
    percent = parse_number<double>(std::string_view(text).substr(0, text.find('%')));
    if (percent >= 0.0) return;
    throw UsageError(fmt::format("{} {}: give a percentage, such as 5", flag, text));
  };
  command.add_option_function<std::string>(flag, store, help)->type_name("PERCENT");
}

// Each use of the flag takes one value, so that a file name after it is not swallowed.
inline CLI::Option* add_repeatable(CLI::App& command, const std::string& flag,
                                   std::vector<std::string>& values, const std::string& value_name,
                                   const std::string& help) {
  return command.add_option(flag, values, help)->allow_extra_args(false)->type_name(value_name);
}

}  // namespace layerprof::cli
