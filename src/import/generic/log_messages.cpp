#include "import/generic/log_messages.h"

#include <algorithm>
#include <string>
#include <vector>

#include "graph/op_set.h"
#include "platform/text.h"

namespace layerprof::import {
namespace {

using Words = std::vector<std::string>;

// The words before any bracket, in lower case.
Words words_in(std::string_view name) {
  constexpr size_t longest_message = 200;
  std::string text = to_lower(name.substr(0, longest_message));
  text.erase(std::min(text.find_first_of("([<", 1), text.size()));
  std::ranges::replace_if(
      text, [](char symbol) { return contains("_-:,=/.#%", {&symbol, 1}); }, ' ');
  Words words;
  for (const std::string_view word : split(text, ' ')) {
    if (!word.empty()) words.emplace_back(word);
  }
  return words;
}

// No layer has such a name.
bool is_statistic(const std::string& word) {
  static const graph::OpSet words(
      "average avg duration elapsed eta latency median percentile stddev stdev throughput "
      "walltime p50 p75 p90 p95 p99 p999");
  return words.contains(word);
}

// A layer or a stage may have one of these as its whole name, but not as a word in a phrase.
bool tells_of_job(const std::string& word) {
  static const graph::OpSet words(
      "build building built checkpoint compilation compile compiled compiling complete completed "
      "done download downloaded downloading duration elapsed epoch eta finished init "
      "initialization initialized initializing iter iteration latency load loaded loading median "
      "percentile request saved saving started startup throughput took walltime warm warmup");
  return words.contains(word);
}

// These say how or what was timed, and name no part of a model.
bool is_general(const std::string& word) {
  static const graph::OpSet words(
      "batch cpu execution first gpu host in inference last max maximum mean min minimum ms "
      "overall per real run runtime std step sys time timing total up user wall");
  return words.contains(word) || is_statistic(word) || tells_of_job(word);
}

}  // namespace

bool reads_like_log_message(std::string_view name) {
  name = trim(name);
  const std::string_view stem = trim(name.substr(0, name.find_first_of("([<", 1)));
  const bool is_phrase = contains(stem, " ");
  if (!is_phrase && stem.find_first_of("./") != std::string_view::npos) return false;
  const Words words = words_in(name);
  if (words.size() < 2) return words.size() == 1 && is_statistic(words[0]);
  const auto is_general_or_count = [is_phrase](const std::string& word) {
    return is_general(word) || (is_phrase && is_digits(word));
  };
  if (std::ranges::all_of(words, is_general_or_count)) return true;
  // Loading data is a part of each step.
  if (!is_phrase || std::ranges::count(words, "data") > 0) return false;
  return contains(stem, "=") || std::ranges::any_of(words, tells_of_job);
}

bool may_be_statistic(std::string_view name) {
  static const graph::OpSet words("max maximum mean min minimum real std sys time user");
  return name.size() <= 8 && words.contains(to_lower(name));
}

bool names_total(std::string_view name) {
  static const graph::OpSet others(
      "total totals sum overall grand average avg mean time run runtime latency inference");
  if (name.size() > 100) return false;
  const std::string lower = to_lower(name.substr(0, name.find_last_not_of(": ") + 1));
  return (contains(lower, "total") || lower == "overall" || lower == "sum") &&
         std::ranges::all_of(split(lower, ' '), [](auto word) { return others.contains(word); });
}

}  // namespace layerprof::import
