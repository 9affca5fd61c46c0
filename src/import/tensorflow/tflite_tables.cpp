#include "import/tensorflow/tflite_tables.h"

#include <fmt/format.h>

#include <algorithm>

#include "import/text/loose_table.h"
#include "platform/text.h"

namespace layerprof::import {
namespace {

// A row has its type, some figures that end with the mean time, two shares, its memory, its calls
// and its name.
struct Layout {
  size_t first_heading = 0;
  size_t figures_before_shares = 0;
  bool is_by_type = false;
};

std::optional<Layout> layout_of(const std::string& lower) {
  const size_t type = lower.find("node type");
  const bool has_mean = contains(lower, "avg ms") || contains(lower, "avg_ms");
  if (type == std::string_view::npos || !has_mean || !contains(lower, "cdf")) return std::nullopt;
  const std::string_view headings = std::string_view(lower).substr(type);
  return Layout{.first_heading = type > 0 && lower[type - 1] == '[' ? type - 1 : type,
                .figures_before_shares = contains(headings, "start") ? 3U : 2U,
                .is_by_type = contains(headings, "count")};
}

bool is_share(const std::string& cell) { return cell.ends_with('%'); }

std::optional<TfLiteRow> parse_row(const LooseTable& table, const Layout& layout,
                                   std::span<const std::string> cells, size_t share) {
  const size_t calls = share + 3;
  if (share <= layout.figures_before_shares || calls >= cells.size()) return std::nullopt;
  const auto time = parse_printed_time(cells[share - 1], millisecond_digits);
  const auto count = parse_whole_count(cells[calls]);
  // A delegate's own nodes may pass 100%.
  const auto percent = [&](size_t cell) { return parse_percent(cells[cell]).value_or(100); };
  TfLiteRow row{.type = table.join(cells.first(share - layout.figures_before_shares)),
                .name = table.join(cells.subspan(calls + 1)),
                .time = time.value_or(0),
                .percent = percent(share),
                .percent_so_far = percent(share + 1),
                .calls = count.value_or(0)};
  std::ranges::replace(row.name, '\t', ',');  // The CSV has tabs for a name's commas.
  if (!time || !count || row.name.empty() != layout.is_by_type) return std::nullopt;
  return row;
}

std::optional<profile::Nanoseconds> microseconds_after(std::string_view label,
                                                       std::string_view line) {
  const size_t place = line.find(label);
  if (place == std::string_view::npos) return std::nullopt;
  line = trim(line.substr(place + label.size()));
  return parse_time(line.substr(0, line.find_first_of(" ,;\"")), microsecond_digits,
                    DecimalMark::point);
}

class GraphFinder {
 public:
  explicit GraphFinder(Input& input) : input_(input) {}

  std::vector<TfLiteGraph> find() && {
    for (const Line& line : input_.text().lines) {
      const std::string lower = to_lower(line.text);
      if (const std::optional<Layout> layout = layout_of(lower)) {
        start_table(line, *layout);
      } else if (!read_caption(lower) && table_) {
        read_row(line);
      }
    }
    end_graph();
    return std::move(graphs_);
  }

 private:
  // Returns whether the line is one that stands between the tables.
  bool read_caption(const std::string& line) {
    if (contains(line, "timings (microseconds):")) {
      // If all runs took the same time, only the last is given.
      graph_.run_time = microseconds_after(contains(line, "avg=") ? "avg=" : "curr=", line);
      end_graph();
    } else if (contains(line, "inference timings in us:")) {
      timing_ = {.load_time = microseconds_after("init:", line),
                 .first_run_time = microseconds_after("first inference:", line)};
    } else if (contains(line, "profiling info for")) {
      end_graph();
      is_initialising_ = contains(line, "initialization");
    } else if (contains(line, "delegate internal:")) {
      end_graph();
      graph_.title = "inside the delegate";
    } else if (const auto subgraph = number_after(line, "subgraph (index:")) {
      end_graph();
      graph_.title = fmt::format("subgraph {}", *subgraph);
    } else if (contains(line, "primary graph")) {
      end_graph();
    } else if (contains(line, "= run order =")) {
      if (has_table_) end_graph();
    } else if (contains(line, "=====") || contains(line, "number of nodes executed")) {
      table_.reset();
    } else {
      return false;
    }
    return true;
  }

  void start_table(const Line& line, const Layout& layout) {
    if (has_table_ && !table_) return;
    table_.emplace(input_, line.text, layout.first_heading);
    // Headings with no title are those of another page of the table, unless they differ.
    if (has_table_ && layout.is_by_type != layout_.is_by_type) return table_.reset();
    layout_ = layout;
    has_table_ = true;
  }

  void read_row(const Line& line) {
    const Cells cells = table_->split(line.text);
    const size_t share = std::ranges::find_if(cells, is_share) - cells.begin();
    const auto is_figure = [](const std::string& cell) {
      return is_time(cell, millisecond_digits);
    };
    if (std::optional<TfLiteRow> row = parse_row(*table_, layout_, cells, share)) {
      input_.limits().count(profile::ReadLimits::rows);
      graph_.rows.push_back(std::move(*row));
    } else if (share < cells.size() || (cells.size() > 1 && is_figure(cells[1]))) {
      graph_.damaged_rows.push_back(&line);
    }
  }

  void end_graph() {
    graph_.is_by_type = layout_.is_by_type;
    if (graph_.title.empty()) graph_.timing = timing_;
    if (!is_initialising_ && !graph_.rows.empty()) {
      input_.limits().count(profile::ReadLimits::rows, 10);
      graphs_.push_back(std::move(graph_));
    }
    graph_ = {};
    table_.reset();
    has_table_ = false;
  }

  Input& input_;
  std::vector<TfLiteGraph> graphs_;
  TfLiteGraph graph_;
  profile::Timing timing_;
  bool is_initialising_ = false;
  bool has_table_ = false;           // Whether the graph's first table has begun.
  std::optional<LooseTable> table_;  // That table, until it ends.
  Layout layout_;
};

}  // namespace

bool has_tflite_table(Input& input) {
  const auto is_heading = [](const Line& line) {
    return layout_of(to_lower(line.text)).has_value();
  };
  return input.text().mentions_in_any_case("node type") &&
         std::ranges::any_of(input.text().lines, is_heading);
}

std::vector<TfLiteGraph> find_tflite_graphs(Input& input) { return GraphFinder(input).find(); }

}  // namespace layerprof::import
