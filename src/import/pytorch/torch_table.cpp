// The table that torch.profiler's key_averages() prints.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <memory>
#include <set>
#include <span>

#include "import/builders/summary_builder.h"
#include "import/builders/trace_losses.h"
#include "import/nvidia/gpu_names.h"
#include "import/reader.h"
#include "import/text/grid.h"
#include "platform/text.h"

namespace layerprof::import {
namespace {

using profile::Nanoseconds;
using profile::SiteKind;
using Words = std::vector<std::string_view>;

enum class Cell : uint8_t { share, time, memory, count, self, total, device_self, device_total };

// People also save the table as CSV or Markdown. `delimiter` is 0 for the table as it is printed.
std::string as_printed(std::string_view line, char delimiter) {
  if (delimiter == 0) return std::string(line);
  return fmt::format("{}", fmt::join(split_row(line, delimiter), "  "));
}

struct Headings {
  char delimiter = 0;
  std::vector<Cell> cells;  // Empty if we cannot read the table.
};

// "CUDA", "XPU", or the name of any other vendor's device.
bool names_device(std::string_view word) {
  return word != "CPU" && word.size() >= 3 &&
         word.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789") == std::string_view::npos;
}

// Runs of blanks may have been collapsed, so headings are told apart by their words.
std::vector<Cell> parse_cells(std::span<const std::string_view> words) {
  // Longer headings go before those that they start with.
  static const std::vector<std::pair<std::string_view, Cell>> known = {
      {"Self CPU total %", Cell::share}, {"Self CPU total", Cell::self},
      {"Self CPU Mem", Cell::memory},    {"Self CPU %", Cell::share},
      {"Self CPU", Cell::self},          {"CPU total %", Cell::share},
      {"CPU total", Cell::total},        {"CPU time avg", Cell::time},
      {"CPU Mem", Cell::memory},         {"Self GPU Mem", Cell::memory},
      {"Self GPU %", Cell::share},       {"Self GPU", Cell::device_self},
      {"GPU total %", Cell::share},      {"GPU total", Cell::device_total},
      {"GPU time avg", Cell::time},      {"GPU Mem", Cell::memory},
      {"# of Calls", Cell::count},       {"Number of Calls", Cell::count}};
  std::string line;
  for (const std::string_view word : words) (line += names_device(word) ? "GPU" : word) += ' ';
  std::vector<Cell> cells;
  // Whatever follows the count of calls, such as shapes or FLOPs, is not read.
  for (std::string_view rest = line;
       !rest.empty() && (cells.empty() || cells.back() != Cell::count);) {
    const auto heading = std::ranges::find_if(known, [rest](const auto& one) {
      return rest.starts_with(one.first) && rest[one.first.size()] == ' ';
    });
    if (heading == known.end()) return {};
    cells.push_back(heading->second);
    rest.remove_prefix(heading->first.size() + 1);
  }
  const bool has_own_times =
      std::ranges::count(cells, Cell::self) + std::ranges::count(cells, Cell::device_self) > 0;
  return has_own_times ? cells : std::vector<Cell>();
}

std::optional<Headings> parse_headings(std::string_view line) {
  constexpr size_t longest_headings = 4096;
  const size_t start = line.find("Name");
  if (start == std::string_view::npos || line.size() > longest_headings) return std::nullopt;
  if (!contains(line, "Self C") && !contains(line, "CPU total") && !contains(line, " of Calls")) {
    return std::nullopt;
  }
  Headings headings;
  if (const size_t mark = line.find_first_of("|;,", start); mark != std::string_view::npos) {
    headings.delimiter = line[mark];
  }
  const std::string printed = as_printed(line, headings.delimiter);
  const Words words = words_of(printed);
  // A logger may have put its prefix before the table's first line alone.
  auto word = std::ranges::find(words, "Name");
  if (word == words.end()) return std::nullopt;
  ++word;
  if (word != words.end() && *word == "Overload" && words.end() - word >= 2) word += 2;
  if (word == words.end() || (*word != "Self" && *word != "CPU" && !names_device(*word))) {
    return std::nullopt;
  }
  headings.cells = parse_cells({word, words.end()});
  return headings;
}

struct Row {
  std::string name;
  std::map<Cell, Nanoseconds> times;
  std::optional<double> calls;
  std::optional<double> share;  // Of the CPU's time, in percent.

  std::optional<Nanoseconds> time(Cell cell) const {
    return times.contains(cell) ? std::optional(times.at(cell)) : std::nullopt;
  }
};

bool is_share(std::string_view word) {
  return word == "NaN" || (word.ends_with('%') && word.find_first_of("0123456789n") == 0);
}

// A damaged cell does no harm if it is not one that we use.
std::optional<Row> parse_row(const Words& words, const std::vector<Cell>& cells) {
  auto word = std::find_if(words.begin() + 1, words.end(), [&](std::string_view one) {
    return cells.front() == Cell::share ? is_share(one) : parse_printed_time(one).has_value();
  });
  if (word == words.end()) return std::nullopt;
  Row row{.name = std::string(from_word_to_word(words.front(), *std::prev(word)))};
  if (cells.size() > 1 && cells[0] == Cell::share && cells[1] == Cell::self) {
    row.share = parse_percent(*word);
  }
  for (const Cell cell : cells) {
    if (cell == Cell::memory && word != words.end()) ++word;  // "756.50 Kb"
    if (word == words.end()) return std::nullopt;
    if (cell == Cell::count) {
      row.calls = parse_whole_count(*word);
      if (!row.calls) return std::nullopt;
    } else if (cell >= Cell::self) {
      const std::optional<Nanoseconds> time = parse_printed_time(*word);
      if (!time) return std::nullopt;
      row.times[cell] = *time;
    }
    ++word;
  }
  return row;
}

class TableReader {
 public:
  TableReader(Input& input, Headings headings)
      : limits_(input.limits()),
        headings_(std::move(headings)),
        builder_(input, "torch-table", "torch.profiler") {}

  void read_line(const Line& line) {
    if (is_rule(line.text)) {
      if (part_ == Part::rows && !rows_.empty() && contains(line.text, "--")) part_ = Part::footer;
      return;
    }
    const std::string printed = as_printed(line.text, headings_.delimiter);
    const Words words = words_of(printed);
    limits_.count(profile::ReadLimits::cells, words.size());
    if (contains(printed, "time total:")) {
      if (part_ != Part::other_text) read_total(printed, words.back());
    } else if (has_footer_ || words.size() < 3 || !read_row(words, line)) {
      if (part_ == Part::footer) part_ = Part::other_text;
    }
  }

  void finish(Profiles& profiles) && {
    std::set<std::string_view> host_names;
    for (const Row& row : rows_) {
      if (row.time(Cell::total) > 0) host_names.insert(row.name);
    }
    for (const Row& row : rows_) add(row, host_names);
    if (builder_.is_empty()) return;
    warn_of_nested_device_times();
    warn_of_missing_rows();
    profile::Profile& profile = profiles.emplace_back(std::move(builder_).finish());
    const auto has_device_time = [](const Row& row) {
      return row.time(Cell::device_self) > 0 || row.time(Cell::device_total) > 0;
    };
    if (std::ranges::none_of(rows_, has_device_time) && device_total_.value_or(0) == 0) {
      report_launches_in_table(profile);
    }
  }

 private:
  // A total that follows other text is that of another table.
  enum class Part : uint8_t { rows, footer, other_text };

  // Returns false if the line is no row, not even a damaged one.
  bool read_row(const Words& words, const Line& line) {
    if (std::optional<Row> row = parse_row(words, headings_.cells)) {
      rows_.push_back(std::move(*row));
    } else if (std::ranges::count_if(words, is_share) >= (part_ == Part::rows ? 1 : 2)) {
      builder_.skip(line);
    } else {
      return false;
    }
    part_ = Part::rows;  // A table that is cut into pages has rules in its middle.
    return true;
  }

  void read_total(std::string_view line, std::string_view figure) {
    auto& total = contains(line, "CPU") ? builder_.context().totals.run_time : device_total_;
    if (!total) total = parse_printed_time(figure);
    has_footer_ = true;
    part_ = Part::footer;
  }

  // A kernel's time shows twice: in its own row, and in the row of the operator that launched it.
  // A range also has a row for its time on the GPU. That looks like a kernel's, but the host has a
  // row of the same name.
  void add(const Row& row, const std::set<std::string_view>& host_names) {
    const profile::SummaryRow figures{.calls = row.calls,
                                      .self = row.time(Cell::self),
                                      .total = row.time(Cell::total),
                                      .device = row.time(Cell::device_self)};
    if (figures.total == 0 && figures.device > 0) {
      if (host_names.contains(row.name)) return;
      builder_.add(kind_of_activity(row.name), row.name,
                   {.calls = row.calls, .total = figures.device});
    } else {
      builder_.add(is_api_function(row.name) ? SiteKind::api : SiteKind::op, row.name, figures);
    }
  }

  void warn_of_nested_device_times() {
    Nanoseconds longest = 0;
    for (const Row& row : rows_) {
      longest = std::max(longest, row.time(Cell::device_total).value_or(0));
    }
    if (std::ranges::count(headings_.cells, Cell::device_self) > 0 || device_total_ <= longest) {
      return;
    }
    builder_.context().warnings.push_back(
        {profile::WarningKind::double_counted,
         fmt::format("This table's CUDA times include those of nested operators, and its "
                     "total of {:.5g} ms adds them all up. They are left out here; the "
                     "longest single row is {:.5g} ms.",
                     static_cast<double>(*device_total_) / 1e6,
                     static_cast<double>(longest) / 1e6)});
  }

  // Without a footer, the rows' shares tell how much of the total they hold.
  void warn_of_missing_rows() {
    const std::optional<Nanoseconds> total = builder_.context().totals.run_time;
    double percent = 0;
    for (const Row& row : rows_) {
      if (!row.time(Cell::self) || (!total && !row.share)) return;
      constexpr double rounding = 0.005;
      percent +=
          total ? 100 * static_cast<double>(*row.time(Cell::self)) / static_cast<double>(*total)
                : *row.share + rounding;
    }
    if (!(percent < 99)) return;
    builder_.context().warnings.push_back(
        {profile::WarningKind::events_lost,
         fmt::format("The rows hold only {:.0f}% of the table's total. Print it with "
                     "row_limit=-1 for the rest.",
                     percent)});
  }

  profile::ReadLimits& limits_;
  Headings headings_;
  SummaryBuilder builder_;
  Part part_ = Part::rows;
  bool has_footer_ = false;
  std::vector<Row> rows_;
  std::optional<Nanoseconds> device_total_;
};

Confidence recognize_torch_table(Input& input) {
  const auto has_headings = [](const Line& line) { return parse_headings(line.text).has_value(); };
  return certain_if(std::ranges::any_of(input.text().lines, has_headings));
}

Profiles read_torch_table(Input& input) {
  Profiles profiles;
  std::unique_ptr<TableReader> table;
  UnreadParts unread;
  for (const Line& line : input.text().lines) {
    if (std::optional<Headings> headings = parse_headings(line.text)) {
      input.limits().count(profile::ReadLimits::rows);
      if (table) std::move(*table).finish(profiles);
      table.reset();
      if (!headings->cells.empty()) {
        table = std::make_unique<TableReader>(input, std::move(*headings));
      } else if (contains(line.text, " total")) {  // A table of memory alone has no time to lose.
        unread.add(fmt::format("the one at line {}", line.number));
      }
    } else if (table) {
      table->read_line(line);
    }
  }
  if (table) std::move(*table).finish(profiles);
  if (!profiles.empty()) unread.report("table", profiles.front().context);
  return profiles;
}

}  // namespace

Reader torch_table_reader() { return {Form::text, recognize_torch_table, read_torch_table}; }

}  // namespace layerprof::import
