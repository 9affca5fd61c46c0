// The statistics of rocprof and rocprofv3: the CSV files of --stats, and the tables that
// `rocprofv3 --summary` prints.
#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

#include "import/amd/rocprof_names.h"
#include "import/builders/summary_builder.h"
#include "import/reader.h"
#include "platform/text.h"

namespace layerprof::import {
namespace {

using profile::SiteKind;

Column total_column(const Grid& grid) { return grid.column({"totaldurationns", "duration"}); }

bool is_statistics(const Grid& grid, const Cells&) {
  if (!grid.column({"name"}) || !grid.column({"calls"}) || !total_column(grid)) return false;
  return grid.column({"totaldurationns"}) ||
         (grid.column({"percent"}) &&
          contains(to_lower(grid.headings[*total_column(grid)]), "nsec"));
}

// A recording's other tables end the one before them.
bool ends_statistics(const Grid& grid, const Cells& first_row) {
  return is_statistics(grid, first_row) ||
         grid.column({"start timestamp", "beginns", "agent type"});
}

GridKind statistics_that_pass(bool (*test)(const Grid&, const Cells&)) {
  return {.has_headings = test,
          .keywords = {"duration", "timestamp", "agent_type"},
          .joins_pages = false,
          .keeps_totals = false};
}

// The table of domains repeats the totals of the others.
bool is_domain(std::string_view name) {
  return name.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ_") == std::string_view::npos &&
         (kind_in_rocprof_domain(name) || name == "MEMORY_ALLOCATION" || name == "SCRATCH_MEMORY");
}

class StatisticsReader {
 public:
  explicit StatisticsReader(Input& input) : input_(input), builder_(start()) {}

  Profiles read() && {
    for (const Grid& grid :
         find_grids(input_, input_.text().lines, statistics_that_pass(ends_statistics))) {
      if (is_statistics(grid, {})) read_table(grid);
    }
    end_recording();
    return std::move(profiles_);
  }

 private:
  struct Row {
    SiteKind kind;
    std::string name;
    profile::SummaryRow figures;
  };

  SummaryBuilder start() const { return {input_, "rocprof", "rocprof"}; }

  void end_recording() {
    if (!builder_.is_empty()) profiles_.push_back(std::move(builder_).finish());
    builder_ = start();
    totals_.clear();
  }

  std::optional<SiteKind> kind_of(std::string_view name, std::string_view domain) const {
    if (!domain.empty()) return kind_in_rocprof_domain(domain);
    // Nothing in the statistics of ranges tells them from those of kernels, but the file's name.
    const std::string file = std::filesystem::path(input_.name()).filename();
    return contains(file, "marker_api_stats") || contains(file, "marker_stats")
               ? SiteKind::layer
               : kind_of_rocprof_name(name);
  }

  // A summary of all domains repeats the rows of each domain's own. A name that comes again with
  // another time is from another recording.
  void read_table(const Grid& grid) {
    std::vector<const GridRow*> damaged;
    std::vector<std::string_view> unread;
    const std::vector<Row> rows = parse_rows(grid, damaged, unread);
    const auto is_known = [&](const Row& row) { return totals_.contains({row.kind, row.name}); };
    const auto is_repeat = [&](const Row& row) {
      return totals_.at({row.kind, row.name}).contains(*row.figures.total);
    };
    const auto differs = [&](const Row& row) { return is_known(row) && !is_repeat(row); };
    if (std::ranges::any_of(rows, differs)) end_recording();
    for (const Row& row : rows) {
      // Ranges nest, so they have no time of their own to give to a layer.
      const SiteKind kind = row.kind == SiteKind::layer ? SiteKind::op : row.kind;
      if (!is_known(row)) builder_.add(kind, row.name, row.figures);
    }
    for (const Row& row : rows) totals_[{row.kind, row.name}].insert(*row.figures.total);
    for (const GridRow* row : damaged) builder_.skip(*row->line);
    for (const std::string_view kind : unread) builder_.unread().add(kind);
    builder_.note_left_out(grid);
  }

  std::vector<Row> parse_rows(const Grid& grid, std::vector<const GridRow*>& damaged,
                              std::vector<std::string_view>& unread) const {
    const Column names = grid.column({"name"});
    const Column domains = grid.column({"domain"});
    const Column calls = grid.column({"calls"});
    const Column totals = total_column(grid);
    const Column least = grid.column({"minns", "min"});
    const Column most = grid.column({"maxns", "max"});
    std::vector<Row> rows;
    for (const GridRow& row : grid.rows) {
      const auto time = [&row](Column column) { return parse_nanoseconds(row.cell(column)); };
      const std::string_view name = row.cell(names);
      const profile::SummaryRow figures{.calls = parse_whole_count(row.cell(calls)),
                                        .total = time(totals),
                                        .min = time(least),
                                        .max = time(most)};
      if (is_domain(name) || (name.empty() && !figures.total)) continue;
      if (name.empty() || !figures.total || !figures.calls || row.is_ragged) {
        damaged.push_back(&row);
      } else if (const std::optional<SiteKind> kind = kind_of(name, row.cell(domains))) {
        input_.limits().count(profile::ReadLimits::rows);
        rows.push_back({*kind, rocprof_display_name(*kind, name), figures});
      } else {
        unread.push_back(domains ? row.cell(domains) : name);
      }
    }
    return rows;
  }

  Input& input_;
  SummaryBuilder builder_;
  Profiles profiles_;
  // Of the recording's earlier tables. Names that were cut short may be there more than once.
  std::map<std::pair<SiteKind, std::string>, std::set<profile::Nanoseconds>> totals_;
};

Profiles read_rocprof_statistics(Input& input) { return StatisticsReader(input).read(); }

Confidence recognize_rocprof_statistics(Input& input) {
  return certain_if(has_grid(input, statistics_that_pass(is_statistics)));
}

}  // namespace

Reader rocprof_statistics_reader() {
  return {Form::text, recognize_rocprof_statistics, read_rocprof_statistics};
}

}  // namespace layerprof::import
