// nvprof's printed summary, in a log that may also hold the program's own output.
#include <algorithm>
#include <span>

#include "import/builders/summary_builder.h"
#include "import/nvidia/gpu_names.h"
#include "import/nvidia/nvprof_log.h"
#include "import/reader.h"
#include "import/text/quantities.h"
#include "platform/text.h"

namespace layerprof::import {
namespace {

using Words = std::vector<std::string_view>;

class SummaryReader {
 public:
  void read_line(const std::string& line, size_t number) {
    const Words words = words_of(line);
    if (contains(line, "Profiling result:")) finish();  // Each process has its own.
    if (contains(line, "== NVTX result:") || contains(line, "Unified Memory profiling result"))
      is_in_table_ = false;
    if (is_nvprof_summary_heading(line)) {
      if (!builder_) builder_.emplace("nvprof", "nvprof");
      is_in_table_ = !has_seen_ranges_;
      units_.assign(5, std::nullopt);
      return;
    }
    has_seen_ranges_ = has_seen_ranges_ || contains(line, "== NVTX result:");
    if (contains(line, "API calls:")) is_api_ = true;
    if (contains(line, "GPU activities:")) is_api_ = false;
    if (!is_in_table_ || words.empty()) return;
    // With --normalized-time-unit, a row of units stands below the headings.
    if (words.size() == 5 && words[0] == "%") {
      units_ = {unit_digits(words[1]), std::nullopt, unit_digits(words[2]), unit_digits(words[3]),
                unit_digits(words[4])};
    } else {
      read_row(words, number);
    }
  }

  Profiles take() && {
    finish();
    return std::move(profiles_);
  }

 private:
  void read_row(std::span<const std::string_view> words, size_t number) {
    if (words.size() > 2 && words[1].ends_with(':'))
      words = words.subspan(2);  // The section's label.
    const bool starts_with_share = words[0].ends_with('%') || (units_[0] && parse_count(words[0]));
    if (!starts_with_share || !is_digits(words[0].substr(0, 1)) || words.size() < 4) return;
    if (words.size() < 7) return builder_->skip(number);
    const auto time = [&](size_t column) {
      const std::string_view word = words[column + 1];
      return parse_time(word, units_[column],
                        contains(word, ",") ? DecimalMark::comma : DecimalMark::point);
    };
    const profile::SummaryRow row{.calls = parse_count(words[2]),
                                  .total = time(0),
                                  .min = time(3),
                                  .max = time(4),
                                  .mean = time(2),
                                  .percent = parse_percent(words[0])};
    if (!row.calls || !row.total) return builder_->skip(number);
    const std::string_view name = from_word_to_word(words[6], words.back());
    builder_->add(is_api_ ? profile::SiteKind::api : kind_of_activity(name), name, row);
  }

  void finish() {
    if (builder_ && !builder_->is_empty()) profiles_.push_back(std::move(*builder_).finish());
    builder_.reset();
    is_in_table_ = is_api_ = has_seen_ranges_ = false;
  }

  Profiles profiles_;
  std::optional<SummaryBuilder> builder_;
  std::vector<std::optional<int>> units_;
  bool is_in_table_ = false;
  bool is_api_ = false;
  bool has_seen_ranges_ = false;  // Their tables repeat the same activities, range by range.
};

Profiles read(Input& input) {
  const PastedText& text = input.text();
  SummaryReader reader;
  for (size_t number = 0; number < text.lines.size(); ++number)
    reader.read_line(text.lines[number], number);
  return std::move(reader).take();
}

Confidence recognize(Input& input) {
  return certain_if(std::ranges::any_of(input.text().lines, is_nvprof_summary_heading));
}

}  // namespace

Reader nvprof_text_reader() { return {Form::text, recognize, read}; }

}  // namespace layerprof::import
