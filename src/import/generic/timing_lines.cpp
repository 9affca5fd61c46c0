// Lines of "name: 2.67 ms (±0.64 ms)", perhaps under a heading for each shape.
#include <algorithm>

#include "graph/graph.h"
#include "import/generic/named_times.h"
#include "import/reader.h"
#include "import/text/quantities.h"
#include "platform/text.h"

namespace layerprof::import {
namespace {

constexpr size_t npos = std::string_view::npos;

struct Line {
  std::string_view name;
  std::string_view mean;
  std::string_view spread;
};

std::optional<Line> split_line(std::string_view line) {
  const size_t colon = line.rfind(':');
  if (colon == npos) return std::nullopt;
  std::string_view figures = line.substr(colon + 1);
  std::string_view spread;
  for (const std::string_view sign : {"±", "+/-", "+-"}) {
    const size_t place = figures.find(sign);
    if (place == npos) continue;
    spread = figures.substr(place + sign.size());
    figures = figures.substr(0, place);
  }
  std::string_view name = trim(line.substr(0, colon));
  if (name.starts_with("- ") || name.starts_with("* ")) name.remove_prefix(2);
  const std::string_view mean = trim(figures.substr(0, figures.find('(')));
  if (name.empty() || !is_time(mean, std::nullopt)) return std::nullopt;
  return Line{name, mean, spread.substr(0, spread.find(')'))};
}

// People's own scripts print these lines, and some group their thousands.
DecimalMark find_decimal_mark(const PastedText& text) {
  DecimalMarkFinder finder(text.name);
  for (size_t number = 0; number < text.lines.size(); ++number) {
    if (const std::optional<Line> line = split_line(text.lines[number])) {
      finder.add(number, line->mean);
    }
  }
  return finder.mark();
}

// "(1, 1, 224, 224)" or "1x1x224x224", anywhere in the line.
std::optional<profile::Shape> shape_in(std::string_view line) {
  for (size_t start = 0; (start = line.find_first_of("0123456789", start)) != npos;) {
    const std::string_view run =
        line.substr(start, line.find_first_not_of("0123456789, x", start) - start);
    const bool is_bracketed = start > 0 && contains("([", line.substr(start - 1, 1));
    start += run.size();
    profile::Shape shape;
    for (const std::string_view size :
         split(trim(run), is_bracketed && contains(run, ",") ? ',' : 'x')) {
      shape.push_back(parse_number<int64_t>(trim(size)).value_or(-1));
    }
    if (shape.size() > 1 && graph::is_concrete(shape)) return shape;
  }
  return std::nullopt;
}

Profiles read(Input& input) {
  const PastedText& text = input.text();
  const DecimalMark mark = find_decimal_mark(text);
  Profiles profiles;
  std::optional<SummaryBuilder> builder(std::in_place, "table", "");
  std::vector<NamedTime> rows;
  const auto finish_section = [&] {
    // One such line may be in any log.
    if (rows.size() > 1) add_named_times(std::move(rows), false, *builder);
    if (!builder->is_empty()) profiles.push_back(std::move(*builder).finish());
    builder.emplace("table", "");
    rows = {};
  };
  for (size_t number = 0; number < text.lines.size(); ++number) {
    const std::string& line = text.lines[number];
    const std::optional<Line> parts = split_line(line);
    if (const auto mean = parts ? parse_time(parts->mean, std::nullopt, mark) : std::nullopt) {
      rows.push_back(
          {.name = std::string(parts->name),
           .figures = {.self = mean, .stddev = parse_time(parts->spread, std::nullopt, mark)}});
    } else if (parts || (contains(line, ":") && contains(line, "±"))) {
      builder->skip(number);
    } else if (const std::optional<profile::Shape> shape = shape_in(line)) {
      finish_section();
      builder->context().run_case.title = graph::format_shape(*shape);
      builder->context().run_case.inputs = {{"input", *shape}};
      builder->context().run_case.batch = shape->front();
    }
  }
  finish_section();
  return profiles;
}

Confidence recognize(Input&) { return Confidence::weak; }

}  // namespace

Reader timing_lines_reader() { return {Form::text, recognize, read}; }

}  // namespace layerprof::import
