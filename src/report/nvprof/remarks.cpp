#include <fmt/format.h>

#include <algorithm>

#include "platform/text.h"
#include "report/figures.h"
#include "report/nvprof/parts.h"
#include "report/terminal_text.h"
#include "report/text_table.h"
#include "report/views.h"

namespace layerprof::report::nvprof {
namespace {

// The width of our reports, less that of a prefix.
constexpr int width = 88;

void add_paragraph(std::string_view text, std::string_view indent, std::string& block) {
  std::string margin(indent);
  for (const std::string& line : wrap(printable(text), width - 4)) {
    block += margin + line + "\n";
    margin = std::string(indent) + "  ";
  }
}

std::string describe_time(const analyze::Result& result) {
  std::string block;
  for (const analyze::DeviceTime& gpu : result.devices) {
    add_paragraph(fmt::format("{}: busy for {} and idle for {} ({} busy).",
                              describe_gpu(result.context, *gpu.device), format_time(*gpu.busy_ms),
                              format_time(*gpu.span_ms - *gpu.busy_ms),
                              format_percent(*gpu.busy_ms / *gpu.span_ms, 0)),
                  "", block);
  }
  const auto startup =
      std::ranges::find(result.layers, profile::LayerRole::startup, &analyze::LayerRow::role);
  if (startup == result.layers.end()) return block;
  double api_ms = 0;
  for (const analyze::CallRow& call : result.api) api_ms += call.total_ms.value_or(0);
  const double startup_ms = startup->total_ms.value_or(0);
  const std::string rest = api_ms > startup_ms ? fmt::format(" Without it the API calls take {}.",
                                                             format_time(api_ms - startup_ms))
                                               : "";
  add_paragraph(fmt::format("Start-up: {}.{}", format_time(startup_ms), rest), "", block);
  return block;
}

std::string describe_layers(const analyze::Result& result) {
  if (!result.has_named_layers()) return "";
  const Table table = layer_view(result, {});
  std::string block = draw_table(table, width, false);
  for (const std::string& note : table.notes) add_paragraph(note, "", block);
  return block;
}

std::string describe_findings(const analyze::Result& result) {
  std::string block = result.findings.empty() ? "" : "Findings\n";
  for (const analyze::Finding& finding : result.findings) add_paragraph(finding.text, "  ", block);
  return block;
}

}  // namespace

void write_remarks(const analyze::Result& result, std::string_view prefix, std::string& out) {
  for (const auto describe : {describe_time, describe_layers, describe_findings}) {
    const std::string block = describe(result);
    if (block.empty()) continue;
    if (!out.ends_with("\n\n")) out += "\n";
    for (const std::string_view line : split(block, '\n')) {
      if (!line.empty()) out += fmt::format("{} {}\n", prefix, line);
    }
  }
}

}  // namespace layerprof::report::nvprof
