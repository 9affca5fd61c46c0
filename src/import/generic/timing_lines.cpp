// Lines of "name: 2.67 ms (±0.64 ms)", perhaps under a heading for each shape.
#include <algorithm>

#include "graph/graph.h"
#include "import/generic/log_messages.h"
#include "import/generic/named_times.h"
#include "import/reader.h"
#include "import/text/log_prefixes.h"
#include "import/text/quantities.h"
#include "platform/text.h"

namespace layerprof::import {
namespace {

struct Timing {
  std::string_view name;
  std::string_view mean;
  std::string_view spread;
};

std::optional<Timing> split_line(std::string_view line) {
  const size_t colon = line.rfind(':');
  if (colon == std::string_view::npos) return std::nullopt;
  std::string_view figures = line.substr(colon + 1);
  std::string_view spread;
  for (const std::string_view sign : {"±", "+/-", "+-"}) {
    const size_t place = figures.find(sign);
    if (place == std::string_view::npos) continue;
    spread = figures.substr(place + sign.size());
    figures = figures.substr(0, place);
  }
  std::string_view name = trim(line.substr(0, colon));
  if (name.starts_with("- ") || name.starts_with("* ")) name.remove_prefix(2);
  const std::string_view mean = trim(figures.substr(0, figures.find('(')));
  if (name.empty() || !is_time(mean, std::nullopt)) return std::nullopt;
  return Timing{name, mean, spread.substr(0, spread.find(')'))};
}

// People's own scripts print these lines, and some group their thousands.
DecimalMark find_decimal_mark(const PastedText& text) {
  DecimalMarkFinder finder(text.name);
  for (const Line& line : text.lines) {
    if (const auto timing = split_line(line.text)) finder.add(line.number, timing->mean);
  }
  return finder.mark();
}

// "(1, 1, 224, 224)" or "1x1x224x224", anywhere in the line.
std::optional<profile::Shape> shape_in(std::string_view line) {
  line = line.substr(0, 1024);
  for (size_t start = 0;
       (start = line.find_first_of("0123456789", start)) != std::string_view::npos;) {
    const std::string_view run =
        line.substr(start, line.find_first_not_of("0123456789, x", start) - start);
    const bool is_bracketed = start > 0 && contains("([", line.substr(start - 1, 1));
    start += run.size();
    const char separator = is_bracketed && contains(run, ",") ? ',' : 'x';
    if (run.find(separator) == std::string_view::npos) continue;
    profile::Shape shape;
    for (const std::string_view size : split(trim(run), separator)) {
      shape.push_back(parse_number<int64_t>(trim(size)).value_or(-1));
    }
    if (graph::is_concrete(shape)) return shape;
  }
  return std::nullopt;
}

// A list has no headings to show its log prefix, so that is whatever its names share.
void remove_shared_prefix(std::span<NamedTime> block) {
  std::vector<std::string_view> names;
  for (const NamedTime& row : block) names.emplace_back(row.name);
  const std::string prefix(shared_log_prefix(names));
  for (NamedTime& row : block) row.name = std::string(trim(without_prefix(row.name, prefix)));
}

// `block` is a run of rows with no other text between them.
void mark_log_messages(std::span<NamedTime> block) {
  const auto is_message = [](const NamedTime& row) {
    return !names_total(row.name) && reads_like_log_message(row.name);
  };
  const auto is_statistic = [](const NamedTime& row) { return may_be_statistic(row.name); };
  const auto messages = std::ranges::count_if(block, is_message);
  const auto statistics = std::ranges::count_if(block, is_statistic);
  const bool has_summary = statistics > 1 || messages > 0;
  const bool is_mostly_log = 2 * (messages + (has_summary ? statistics : 0)) > std::ssize(block);
  for (NamedTime& row : block) {
    const bool is_path = !contains(row.name, " ") &&
                         row.name.find_first_of("./_0123456789") != std::string_view::npos;
    row.is_stray = is_message(row) || (has_summary && is_statistic(row)) ||
                   (is_mostly_log && !is_path && !names_total(row.name));
  }
}

// A list's lines stand together. A line that stands alone has to look like a layer's.
void mark_strays(std::vector<NamedTime>& rows) {
  std::vector<NamedTime*> alone;
  for (size_t first = 0, end = 1; first < rows.size(); first = end++) {
    while (end < rows.size() && rows[end].line == rows[end - 1].line + 1) ++end;
    const std::span block(&rows[first], end - first);
    remove_shared_prefix(block);
    mark_log_messages(block);
    if (block.size() == 1 && !names_total(block[0].name)) alone.push_back(block.data());
  }
  for (NamedTime* row : alone) {
    const bool is_path = row->name.find_first_of("./_0123456789") != std::string_view::npos;
    const bool is_word = !contains(row->name.substr(0, row->name.find('(')), " ");
    if (!is_word || may_be_statistic(row->name) || (!is_path && alone.size() < rows.size())) {
      row->is_stray = true;
    }
  }
}

class ListReader {
 public:
  explicit ListReader(Input& input) : input_(input), mark_(find_decimal_mark(input.text())) {}

  Profiles read() && {
    for (const Line& line : input_.text().lines) read_line(line);
    finish_list();
    if (!profiles_.empty() && !outside_lists_.empty()) {
      report_log_lines(std::ssize(outside_lists_), *outside_lists_.front(),
                       profiles_.front().context);
    }
    return std::move(profiles_);
  }

 private:
  void read_line(const Line& line) {
    const std::optional<Timing> timing = split_line(line.text);
    if (const auto mean = timing ? parse_time(timing->mean, std::nullopt, mark_) : std::nullopt) {
      input_.limits().count(profile::ReadLimits::name_bytes, timing->name.size() + 32);
      rows_.push_back(
          {.line = &line,
           .name = std::string(timing->name),
           .figures = {.self = mean, .stddev = parse_time(timing->spread, std::nullopt, mark_)}});
    } else if (timing || is_damaged_row(line)) {
      damaged_.push_back(&line);
    } else if (std::optional<profile::Shape> shape = shape_in(line.text)) {
      finish_list();
      shape_ = std::move(shape);
    }
  }

  // "conv: nan ms", or a row with its spread.
  static bool is_damaged_row(const Line& line) {
    const size_t colon = line.text.rfind(':');
    if (colon == std::string_view::npos) return false;
    const auto words = words_of(line.text.substr(colon + 1, 64));
    return contains(line.text, "±") || (words.size() == 2 && unit_digits(words[1]));
  }

  void finish_list() {
    mark_strays(rows_);
    // One such line may be in any log.
    if (std::ranges::count(rows_, false, &NamedTime::is_stray) > 1) {
      SummaryBuilder builder(input_, "table", "");
      if (shape_) {
        builder.context().run_case = {.title = graph::format_shape(*shape_),
                                      .inputs = {{"input", *shape_}},
                                      .batch = shape_->front()};
      }
      for (const Line* line : damaged_) builder.skip(*line);
      add_named_times(std::move(rows_), false, builder);
      if (!builder.is_empty()) profiles_.push_back(std::move(builder).finish());
    } else {
      for (const NamedTime& row : rows_) outside_lists_.push_back(row.line);
    }
    rows_ = {};
    damaged_.clear();
  }

  Input& input_;
  DecimalMark mark_;
  Profiles profiles_;
  std::vector<const Line*> outside_lists_;
  std::optional<profile::Shape> shape_;  // This and the next two are the current list's.
  std::vector<NamedTime> rows_;
  std::vector<const Line*> damaged_;
};

}  // namespace

Reader timing_lines_reader() {
  return {.form = Form::text,
          .recognize = [](Input&) { return Confidence::weak; },
          .read = [](Input& input) { return ListReader(input).read(); }};
}

}  // namespace layerprof::import
