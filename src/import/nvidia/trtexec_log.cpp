// The table of layers that `trtexec --dumpProfile` prints.
#include <fmt/format.h>

#include <algorithm>

#include "import/nvidia/tensorrt_nodes.h"
#include "import/reader.h"
#include "import/text/loose_table.h"
#include "platform/text.h"

namespace layerprof::import {
namespace {

// The figures are the sum over all runs, the mean, in most releases the median, and the share.
struct Layout {
  size_t first_heading = 0;
  size_t figure_count = 0;
  bool is_name_first = false;
};

// "Time(ms)  Avg.(ms)  Median(ms)  Time(%)  Layer", or in older releases
// "Layer  Time (ms)  Avg. Time (ms)  Time %".
std::optional<Layout> layout_of(std::string_view line) {
  const std::string lower = to_lower(line);
  const size_t mean = std::min(lower.find("avg.(ms)"), lower.find("avg. time (ms)"));
  if (mean == std::string_view::npos) return std::nullopt;
  const size_t sum = lower.rfind("time", mean);
  const size_t name = lower.rfind("layer");
  const bool has_share = contains(lower, "time(%)") || contains(lower, "time %");
  if (sum == std::string_view::npos || name == std::string_view::npos || !has_share)
    return std::nullopt;
  return Layout{std::min(sum, name), contains(lower, "median") ? 4U : 3U, name < sum};
}

bool is_figure(const std::string& cell) { return is_time(cell, millisecond_digits); }

// Returns how many lines the table has, with its headings.
size_t read_table(Input& input, Lines lines, const Layout& layout, SummaryBuilder& builder) {
  const LooseTable table(input, lines.front().text, layout.first_heading);
  size_t index = 1;
  for (; index < lines.size() && !layout_of(lines[index].text); ++index) {
    const Cells row = table.split(lines[index].text);
    const std::span<const std::string> cells = row;
    const size_t count = std::min(layout.figure_count, cells.size());
    const auto figures = layout.is_name_first ? cells.last(count) : cells.first(count);
    const size_t sound = std::ranges::count_if(figures, is_figure);
    if (sound < 2 && (sound == 0 || cells.size() <= count)) continue;  // Another message.
    const std::string name =
        table.join(layout.is_name_first ? cells.first(cells.size() - count) : cells.subspan(count));
    const auto time = sound == layout.figure_count
                          ? parse_printed_time(figures[1], millisecond_digits)
                          : std::nullopt;
    if (!time || name.empty()) {
      builder.skip(lines[index]);
    } else if (to_lower(name) == "total") {
      builder.state_total(*time);
      return index + 1;
    } else {
      add_tensorrt_node(name, *time, builder);
    }
  }
  builder.context().warnings.push_back(
      {profile::WarningKind::events_lost,
       fmt::format("The table at line {} has no Total row, so it may be cut off.",
                   lines.front().number)});
  return index;
}

void take_value_after(std::string_view label, std::string_view line, std::string& value) {
  if (const size_t place = line.find(label); place != std::string_view::npos) {
    value = trim(line.substr(place + label.size()));
  }
}

Profiles read_trtexec_log(Input& input) {
  Profiles profiles;
  std::string version;
  std::string gpu;
  for (Lines lines = input.text().lines; !lines.empty();) {
    const std::optional<Layout> layout = layout_of(lines.front().text);
    if (!layout) {
      take_value_after("TensorRT version: ", lines.front().text, version);
      take_value_after("Selected Device: ", lines.front().text, gpu);
      lines = lines.subspan(1);
      continue;
    }
    SummaryBuilder builder = start_tensorrt_profile(input);
    input.limits().count(profile::ReadLimits::name_bytes, version.size() + gpu.size());
    builder.context().runtime.version = version;
    builder.context().hardware.description = gpu;
    lines = lines.subspan(read_table(input, lines, *layout, builder));
    if (!builder.is_empty()) profiles.push_back(std::move(builder).finish());
  }
  return profiles;
}

Confidence recognize_trtexec_log(Input& input) {
  const auto is_heading = [](const Line& line) { return layout_of(line.text).has_value(); };
  return certain_if(input.text().mentions_in_any_case("avg.") &&
                    std::ranges::any_of(input.text().lines, is_heading));
}

}  // namespace

Reader trtexec_log_reader() { return {Form::text, recognize_trtexec_log, read_trtexec_log}; }

}  // namespace layerprof::import
