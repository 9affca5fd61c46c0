// What `ncu` prints: a title for each launch, and below it a line for each metric.
#include <algorithm>

#include "import/nvidia/ncu_launches.h"
#include "import/text/log_prefixes.h"
#include "platform/text.h"

namespace layerprof::import {
namespace {

struct Title {
  std::string_view kernel;
  std::optional<int64_t> invocations;  // Of a summary.
};

// "add(float *) (64, 1, 1)x(256, 1, 1), Context 1, Stream 7, Device 0, CC 8.6". Older releases have
// a date in place of the sizes. A summary's title ends in ", Invocations 3".
std::optional<Title> parse_title(std::string_view line) {
  const std::optional<int64_t> invocations = number_after(line, ", Invocations ");
  const bool is_launch = number_after(line, ", Context ") && number_after(line, ", Stream ");
  if (!is_launch && !invocations) return std::nullopt;
  std::string_view name =
      line.substr(0, std::min({line.find(", Context "), line.find(", Device "),
                               line.find(", Invocations "), line.find(", Block Size ")}));
  const size_t last = name.rfind(", ");
  if (const size_t sizes = name.rfind(")x("); sizes != std::string_view::npos) {
    name = name.substr(0, name.rfind('(', sizes));
  } else if (last != std::string_view::npos && is_digits(name.substr(last + 2, 4)) &&
             !name.ends_with(')')) {
    name = name.substr(0, last);
  }
  return Title{trim(name), invocations};
}

// A line has the metric's name, its unit, and its value or else the least, the most and the mean.
void read_metric(const Line& line, std::string_view text, size_t launch, bool is_summary,
                 NcuLaunches& launches) {
  const std::vector<std::string_view> words = words_of(text);
  const auto is_unit = [](std::string_view word) { return word == "%" || unit_digits(word); };
  const auto unit = std::ranges::find_if(words, is_unit);
  if (unit == words.begin() || words.end() - unit < 2) return;
  const auto metric = ncu_metric_named(from_word_to_word(words.front(), unit[-1]));
  if (!metric) return;
  NcuValue value{.unit = std::string(*unit),
                 .mean = std::string(from_word_to_word(unit[1], words.back())),
                 .line = line.number};
  if (is_summary && words.end() - unit == 4) {
    value.least = unit[1];
    value.most = unit[2];
    value.mean = unit[3];
  }
  launches.set(launch, *metric, std::move(value));
}

// A title is indented, so a log's prefix is what it shares with the line below it.
std::string_view find_prefix(Lines lines) {
  if (lines.size() < 2) return {};
  const std::string_view texts[] = {lines[0].text, lines[1].text};
  return shared_log_prefix(texts);
}

Profiles read_ncu_text(Input& input) {
  NcuLaunches launches(input);
  std::optional<size_t> launch;
  bool is_summary = false;
  std::string_view prefix;
  for (Lines lines = input.text().lines; !lines.empty(); lines = lines.subspan(1)) {
    const Line& line = lines.front();
    if (parse_title(line.text)) prefix = find_prefix(lines);
    const std::string_view text = without_prefix(line.text, prefix);
    if (const std::optional<Title> title = parse_title(text)) {
      is_summary = title->invocations.has_value();
      launch =
          launches.start(title->kernel, static_cast<double>(title->invocations.value_or(1)), line);
    } else if (launch) {
      read_metric(line, text, *launch, is_summary, launches);
    }
  }
  Profiles profiles;
  std::move(launches).finish(profiles);
  return profiles;
}

Confidence recognize_ncu_text(Input& input) {
  const PastedText& text = input.text();
  const auto is_title = [](const Line& line) { return parse_title(line.text).has_value(); };
  return certain_if((text.mentions("Section: ") || text.mentions("gpu__time_duration")) &&
                    std::ranges::any_of(text.lines, is_title));
}

}  // namespace

Reader ncu_text_reader() { return {Form::text, recognize_ncu_text, read_ncu_text}; }

}  // namespace layerprof::import
