// nvprof's printed summary, in a log that may also hold the program's own output.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <span>

#include "import/builders/summary_builder.h"
#include "import/nvidia/gpu_names.h"
#include "import/nvidia/nvprof_log.h"
#include "import/reader.h"
#include "import/text/quantities.h"
#include "platform/text.h"

namespace layerprof::import {
namespace {

using Words = std::span<const std::string_view>;

class SummaryReader {
 public:
  explicit SummaryReader(SummaryBuilder& builder) : builder_(builder) {}

  void read_line(const Line& line) {
    // Old versions have no Type column, and a title above the API's table instead.
    if (contains(line.text, "== API calls:")) section_ = "API calls";
    if (is_nvprof_summary_heading(line.text)) {
      is_in_table_ = true;
      units_ = {};
      return;
    }
    if (!is_in_table_) return;
    const std::vector<std::string_view> words = words_of(line.text);
    // With --normalized-time-unit, a row of units stands below the headings.
    if (words.size() == 5 && words[0] == "%") {
      units_ = {unit_digits(words[1]), std::nullopt, unit_digits(words[2]), unit_digits(words[3]),
                unit_digits(words[4])};
    } else {
      read_row(words, line);
    }
  }

 private:
  bool starts_with_share(Words words) const {
    return words.size() >= 4 && is_digits(words[0].substr(0, 1)) &&
           (words[0].ends_with('%') || (units_[0] && parse_percent(words[0])));
  }

  void read_row(Words words, const Line& line) {
    // A section's first row starts with its label: "GPU activities:", "OpenACC (excl):". In a CSV
    // that was saved with tabs, every row has one, without the colon.
    const bool has_label =
        words.size() > 2 && (words[1].ends_with(':') || contains(line.text, "\t"));
    if (has_label && !starts_with_share(words) && starts_with_share(words.subspan(2))) {
      section_ = fmt::format("{} {}", words[0], words[1].substr(0, words[1].find(':')));
      words = words.subspan(2);
    }
    if (!starts_with_share(words)) return;
    if (words.size() < 7) return builder_.skip(line);
    const auto time = [&](size_t column) {
      return parse_printed_time(words[column + 1], units_[column]);
    };
    const profile::SummaryRow row{.calls = parse_whole_count(words[2]),
                                  .total = time(0),
                                  .min = time(3),
                                  .max = time(4),
                                  .mean = time(2),
                                  .percent = parse_percent(words[0])};
    if (!row.calls || !row.total) return builder_.skip(line);
    const std::string_view name = from_word_to_word(words[6], words.back());
    if (section_ == "API calls") {
      builder_.add(profile::SiteKind::api, name, row);
    } else if (section_ == "GPU activities") {
      builder_.add(kind_of_activity(name), name, row);
    } else {
      builder_.unread().add(section_);
    }
  }

  SummaryBuilder& builder_;
  std::array<std::optional<int>, 5> units_;  // Of the columns from Time to Max.
  std::string section_ = "GPU activities";
  bool is_in_table_ = false;
};

Confidence recognize_nvprof_text(Input& input) {
  return certain_if(
      std::ranges::any_of(input.text().lines, is_nvprof_summary_heading, &Line::text));
}

Profiles read_nvprof_text(Input& input) {
  Profiles profiles;
  for (const NvprofProcess& process : split_nvprof_log(input)) {
    SummaryBuilder builder(input, "nvprof", "nvprof");
    SummaryReader reader(builder);
    for (const Line& line : process.tables) reader.read_line(line);
    if (builder.is_empty()) continue;
    add_unified_memory(process, builder);
    report_nvprof_losses(process, profiles.emplace_back(std::move(builder).finish()));
  }
  return profiles;
}

}  // namespace

Reader nvprof_text_reader() { return {Form::text, recognize_nvprof_text, read_nvprof_text}; }

}  // namespace layerprof::import
