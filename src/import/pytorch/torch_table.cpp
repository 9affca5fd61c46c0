// The table that torch.profiler's key_averages() prints.
#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>
#include <span>

#include "import/builders/summary_builder.h"
#include "import/nvidia/gpu_names.h"
#include "import/reader.h"
#include "import/text/quantities.h"
#include "platform/text.h"

namespace layerprof::import {
namespace {

using profile::Nanoseconds;
using profile::SiteKind;
using Words = std::vector<std::string_view>;

enum class Cell { share, time, memory, count, self, total, device_self, device_total };

// Blanks may have been collapsed, so headings are told apart by being known. Longer ones go first.
std::optional<std::vector<Cell>> parse_headings(const Words& words) {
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
  if (words.size() < 4 || words[0] != "Name" || words[1] != "Self") return std::nullopt;
  std::string line;
  for (const std::string_view word : std::span(words).subspan(1)) {
    const bool is_device = word == "CUDA" || word == "XPU" || word == "MTIA" || word == "NPU";
    (line += is_device ? "GPU" : word) += ' ';
  }
  std::vector<Cell> cells;
  // Whatever follows the count of calls, such as shapes or FLOPs, is not read.
  for (std::string_view rest = line; cells.empty() || cells.back() != Cell::count;) {
    const auto heading = std::ranges::find_if(
        known, [rest](const auto& one) { return rest.starts_with(one.first); });
    if (heading == known.end()) return std::nullopt;
    cells.push_back(heading->second);
    rest.remove_prefix(heading->first.size() + 1);
  }
  return cells;
}

struct Row {
  std::string_view name;
  std::map<Cell, std::optional<Nanoseconds>> times;
  std::optional<double> calls;
};

// The figures start at the first share. A damaged cell that we do not use costs nothing.
std::optional<Row> parse_row(const Words& words, const std::vector<Cell>& cells) {
  const auto is_share = [](std::string_view word) { return word.ends_with('%') || word == "NaN"; };
  auto word = std::find_if(words.begin() + 1, words.end(), is_share);
  if (word == words.end()) return std::nullopt;
  Row row{.name = from_word_to_word(words.front(), *std::prev(word))};
  for (const Cell cell : cells) {
    if (cell == Cell::memory && word != words.end()) ++word;  // "756.50 Kb"
    if (word == words.end()) return std::nullopt;
    if (cell == Cell::count) row.calls = parse_count(*word);
    if (cell >= Cell::self) {
      row.times[cell] = parse_printed_time(*word);
      if (!row.times[cell]) return std::nullopt;
    }
    ++word;
  }
  return row.calls ? std::optional(row) : std::nullopt;
}

class TableReader {
 public:
  explicit TableReader(std::vector<Cell> cells) : cells_(std::move(cells)) {}

  void read_line(const std::string& line, const Words& words, size_t number) {
    if (contains(line, "time total:")) {
      const auto time = parse_printed_time(words.back());
      (contains(line, "CPU") ? builder_.context().totals.run_time : device_total_) = time;
    } else if (builder_.context().totals.run_time || words.size() < 3) {
      return;
    } else if (std::optional<Row> row = parse_row(words, cells_)) {
      rows_.push_back(std::move(*row));
    } else if (contains(line, "%")) {
      builder_.skip(number);
    }
  }

  void finish(Profiles& profiles) && {
    std::set<std::string_view> host_names;
    double self_sum = 0;
    Nanoseconds longest_on_device = 0;
    for (Row& row : rows_) {
      if (row.times[Cell::total] > 0) host_names.insert(row.name);
      self_sum += static_cast<double>(row.times[Cell::self].value_or(0));
      longest_on_device = std::max(longest_on_device, row.times[Cell::device_total].value_or(0));
    }
    for (Row& row : rows_) add(row, host_names);
    profile::Context& context = builder_.context();
    if (std::ranges::count(cells_, Cell::device_self) == 0 && device_total_ > longest_on_device) {
      context.warnings.push_back(
          {profile::WarningKind::double_counted,
           fmt::format("This table's CUDA times include those of nested operators, and its "
                       "total of {:.5g} ms adds them all up. They are left out here; the "
                       "longest single row is {:.5g} ms.",
                       static_cast<double>(*device_total_) / 1e6,
                       static_cast<double>(longest_on_device) / 1e6)});
    }
    if (context.totals.run_time &&
        self_sum < 0.99 * static_cast<double>(*context.totals.run_time)) {
      context.warnings.push_back(
          {profile::WarningKind::events_lost,
           fmt::format("The rows hold only {:.0f}% of the table's total. Print it with "
                       "row_limit=-1 for the rest.",
                       100 * self_sum / static_cast<double>(*context.totals.run_time))});
    }
    if (!builder_.is_empty()) profiles.push_back(std::move(builder_).finish());
  }

 private:
  // A kernel's time shows twice: in its own row, and in the row of the operator that launched it.
  // A range's shadow on the GPU looks like a kernel, but has a namesake on the host.
  void add(Row& row, const std::set<std::string_view>& host_names) {
    profile::SummaryRow figures{.calls = row.calls,
                                .self = row.times[Cell::self],
                                .total = row.times[Cell::total],
                                .device = row.times[Cell::device_self]};
    if (figures.total == 0 && figures.device > 0) {
      if (host_names.contains(row.name)) return;
      builder_.add(kind_of_activity(row.name), row.name,
                   {.calls = row.calls, .total = figures.device});
    } else {
      builder_.add(is_api_function(row.name) ? SiteKind::api : SiteKind::op, row.name, figures);
    }
  }

  std::vector<Cell> cells_;
  SummaryBuilder builder_{"torch-table", "torch.profiler"};
  std::vector<Row> rows_;
  std::optional<Nanoseconds> device_total_;
};

Profiles read(Input& input) {
  const PastedText& text = input.text();
  Profiles profiles;
  std::optional<TableReader> table;
  for (size_t number = 0; number < text.lines.size(); ++number) {
    const Words words = words_of(text.lines[number]);
    if (auto cells = parse_headings(words)) {
      if (table) std::move(*table).finish(profiles);
      table.emplace(std::move(*cells));
    } else if (table) {
      table->read_line(text.lines[number], words, number);
    }
  }
  if (table) std::move(*table).finish(profiles);
  return profiles;
}

Confidence recognize(Input& input) {
  const auto has_headings = [](const std::string& line) {
    return parse_headings(words_of(line)).has_value();
  };
  return certain_if(std::ranges::any_of(input.text().lines, has_headings));
}

}  // namespace

Reader torch_table_reader() { return {Form::text, recognize, read}; }

}  // namespace layerprof::import
