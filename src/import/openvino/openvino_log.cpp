// The performance counters that OpenVINO's `benchmark_app -pc` and its samples print:
// "conv1  EXECUTED  layerType: Convolution  execType: jit  realTime (ms): 1.250  cpuTime (ms): 1.2"
#include <fmt/format.h>

#include <algorithm>

#include "import/openvino/openvino_nodes.h"
#include "import/reader.h"
#include "import/text/log_prefixes.h"
#include "platform/text.h"

namespace layerprof::import {
namespace {

using profile::Nanoseconds;

constexpr std::string_view type_label = "layertype:";
constexpr std::string_view separators = " \t,;|\"";

std::string_view without_separators(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(separators), text.size()));
  return text.substr(0, text.find_last_not_of(separators) + 1);
}

// A line whose labels are found in any case and in any order.
class LabelledLine {
 public:
  explicit LabelledLine(std::string_view text) : text_(text), lower_(to_lower(text)) {}

  bool has(std::string_view label) const { return contains(lower_, label); }
  std::string_view before(std::string_view label) const {
    return without_separators(text_.substr(0, lower_.find(label)));
  }

  // A long value runs into the next label, with no blank between them.
  std::string_view value(std::string_view label) const {
    const size_t colon = lower_.find(':', lower_.rfind(label));
    if (colon == std::string_view::npos) return {};
    size_t end = text_.size();
    for (const char* next : {"exectype:", "realtime", "cputime", "cpu:", "proportion:"}) {
      end = std::min(end, lower_.find(next, colon));
    }
    return without_separators(text_.substr(colon + 1, end - colon - 1));
  }

 private:
  std::string_view text_;
  std::string lower_;
};

// Older releases print microseconds with no unit, or Python's "0:00:01.250000".
std::optional<Nanoseconds> parse_counter(std::string_view text, int unit) {
  const std::vector<std::string_view> parts = split(text.substr(0, text.find(' ')), ':');
  if (parts.size() != 3) return parse_printed_time(text, unit);
  constexpr int second_digits = 9;
  constexpr Nanoseconds minute = 60'000'000'000;
  const auto hours = parse_number<uint8_t>(parts[0]);
  const auto minutes = parse_number<uint8_t>(parts[1]);
  const auto seconds = parse_printed_time(parts[2], second_digits);
  if (!hours || !minutes || !seconds) return std::nullopt;
  return (*hours * 60 + *minutes) * minute + *seconds;
}

std::optional<OpenVinoNode> parse_node(std::string_view text) {
  const LabelledLine line(text);
  const std::optional<Nanoseconds> time = parse_counter(
      line.value("realtime"), line.has("realtime (ms)") ? millisecond_digits : microsecond_digits);
  OpenVinoNode node{.name = line.before(type_label),
                    .type = line.value(type_label),
                    .kernel = line.value("exectype:"),
                    .time = time.value_or(0)};
  const std::string start = to_lower(node.name);
  const auto take_ending = [&](std::string_view ending) {
    if (!std::string_view(start).substr(0, node.name.size()).ends_with(ending)) return false;
    node.name.remove_suffix(ending.size());
    return true;
  };
  node.was_executed = take_ending("executed");
  const bool has_status =
      node.was_executed || take_ending("not_run") || take_ending("optimized_out");
  if (!take_ending("layerstatus.")) take_ending("status.");
  node.name = without_separators(node.name);
  return has_status && time && !node.name.empty() ? std::optional(node) : std::nullopt;
}

// The counters of one infer request.
struct Table {
  std::optional<int64_t> request;
  std::vector<const Line*> lines;
  std::optional<Nanoseconds> total;
  std::string_view prefix;  // What comes before "Total time:".
};

std::vector<Table> find_tables(Lines lines) {
  std::vector<Table> tables(1);
  const auto start_table = [&tables] {
    if (!tables.back().lines.empty()) tables.emplace_back();
  };
  for (const Line& line : lines) {
    const LabelledLine labelled(line.text);
    Table& table = tables.back();
    if (labelled.has(type_label)) {
      table.lines.push_back(&line);
    } else if (labelled.has("performance counts")) {  // "... for 0-th infer request"
      start_table();
      const std::string_view start = labelled.before("-th infer request");
      tables.back().request = parse_number<int64_t>(start.substr(start.rfind(' ') + 1));
    } else if (labelled.has("total time:") && !table.lines.empty()) {
      table.total = parse_counter(labelled.value("total time:"), microsecond_digits);
      table.prefix = line.text.substr(0, to_lower(line.text).find("total time:"));
      start_table();
    }
  }
  return tables;
}

std::vector<OpenVinoNode> parse_nodes(const Table& table, SummaryBuilder& builder) {
  std::vector<OpenVinoNode> nodes;
  for (const Line* line : table.lines) {
    if (const auto node = parse_node(without_prefix(line->text, table.prefix))) {
      nodes.push_back(*node);
    } else {
      builder.skip(*line);
    }
  }
  return nodes;
}

void warn_of_cut_names(const std::vector<OpenVinoNode>& nodes, profile::Context& context) {
  const auto count = std::ranges::count_if(nodes, [](const OpenVinoNode& node) {
    return node.has_run() && !node.is_inserted() && node.name.ends_with("...");
  });
  if (count == 0) return;
  context.warnings.push_back(
      {profile::WarningKind::unmapped,
       fmt::format("The log cuts {} short, so some layers cannot be told apart. The CSV that "
                   "`-report_type average_counters` saves has whole names.",
                   counted(count, "name"))});
}

Profiles read_openvino_log(Input& input) {
  Profiles profiles;
  std::vector<std::vector<OpenVinoNode>> earlier_requests;
  for (const Table& table : find_tables(input.text().lines)) {
    SummaryBuilder builder(input, "openvino", "OpenVINO");
    std::vector<OpenVinoNode> nodes = parse_nodes(table, builder);
    // Requests that share a stream also share its counters, and print the same table.
    if (table.request.value_or(0) == 0) earlier_requests.clear();
    if (std::ranges::count(earlier_requests, nodes) > 0) continue;
    for (const OpenVinoNode& node : nodes) add_openvino_node(node, builder);
    if (builder.is_empty()) continue;
    if (table.total) builder.state_total(*table.total);
    if (table.request > 0)
      builder.context().run_case.title = fmt::format("request {}", *table.request);
    warn_of_cut_names(nodes, builder.context());
    profiles.push_back(std::move(builder).finish());
    earlier_requests.push_back(std::move(nodes));
  }
  return profiles;
}

Confidence recognize_openvino_log(Input& input) {
  const auto is_counter = [](const Line& line) { return parse_node(line.text).has_value(); };
  return certain_if(input.text().mentions_in_any_case(type_label) &&
                    std::ranges::any_of(input.text().lines, is_counter));
}

}  // namespace

Reader openvino_log_reader() { return {Form::text, recognize_openvino_log, read_openvino_log}; }

}  // namespace layerprof::import
