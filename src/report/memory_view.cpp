#include "report/memory_view.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <utility>

#include "analyze/compare/memory_changes.h"
#include "analyze/tables/groups.h"
#include "analyze/tables/roofline.h"
#include "graph/graph.h"
#include "platform/text.h"
#include "report/figures.h"
#include "report/group_view.h"
#include "report/memory_words.h"
#include "report/outline.h"
#include "report/selection.h"
#include "report/views.h"

namespace layerprof::report {
namespace {

using analyze::Figure;
using analyze::LayerRow;
using analyze::MemoryUse;
using analyze::Result;
using analyze::TensorRow;
using profile::memory_kind_names;
using profile::MemoryKind;

constexpr size_t kinds_of_layers = memory_kind_names.size() - 1;  // All but `other`.

std::string bytes_or_blank(Figure bytes) { return bytes > 0.0 ? format_bytes(*bytes) : ""; }

std::string signed_bytes(double bytes) {
  return (bytes < 0 ? "-" : "+") + format_bytes(std::abs(bytes));
}

std::string heading_of(size_t kind) {
  std::string name(memory_kind_names[kind]);
  name.front() = static_cast<char>(std::toupper(name.front()));
  return name;
}

// As with time, repeated blocks are one row until the reader asks for particular layers.
bool shows_groups(const Result& result, const Options& options) {
  return !options.all && !options.depth && options.filter.empty() && !result.groups.empty() &&
         analyze::is_made_of_blocks(result);
}

std::string_view explain_other(const Result& result) {
  if (result.executor() != analyze::Executor::other) {
    return "Other is the kernels' scratch space, and the gaps between tensors in the arena.";
  }
  if (!result.memory->kinds.of(MemoryKind::weights)) {
    return "Other has the temporaries, and all that is older than the recording, such as the "
           "weights.";
  }
  return "Other is what no layer keeps: the data, and the temporaries of backward and the "
         "optimizer.";
}

Table tabulate_layers(const Result& result, const Options& options) {
  const MemoryUse& memory = *result.memory;
  const bool is_grouped = shows_groups(result, options);
  std::vector<LayerRow> layers =
      weighed_by_memory(is_grouped ? with_groups_as_layers(result).layers : result.layers);
  // A list of the top layers gives what each holds itself.
  for (const LayerRow& layer : layers) {
    if (!options.top || layer.parent < 0) continue;
    analyze::ByKind<double>& above = layers[layer.parent].kinds_at_peak;
    std::ranges::transform(above, layer.kinds_at_peak, above.begin(), std::minus());
  }
  Table table{
      .columns = {
          {"Layer", Column::Kind::name}, {"At the peak"}, {"Share"}, {"", Column::Kind::bar}}};
  for (size_t kind = 0; kind < kinds_of_layers; ++kind) table.columns.push_back({heading_of(kind)});
  const auto add = [&](TableRow row, double bytes, const analyze::ByKind<double>& kinds) {
    const bool has_bar = row.style != TableRow::Style::strong;
    row.cells.insert(row.cells.end(),
                     {bytes_or_blank(bytes), format_percent(bytes / memory.peak_bytes, 1),
                      has_bar ? format_bar(bytes / memory.peak_bytes) : ""});
    for (size_t kind = 0; kind < kinds_of_layers; ++kind)
      row.cells.push_back(bytes_or_blank(kinds[kind]));
    table.rows.push_back(std::move(row));
  };
  const Outline outline = make_outline(layers, root_name(result), options);
  for (const OutlineRow& row : outline.rows) {
    double bytes = 0;
    analyze::ByKind<double> kinds{};
    for (const int id : row.layers) {
      bytes += *(options.top ? layers[id].self_ms : layers[id].total_ms);
      std::ranges::transform(kinds, layers[id].kinds_at_peak, kinds.begin(), std::plus());
    }
    const bool is_top = layers[row.layers.front()].parent < 0 && !options.top;
    if (bytes == 0 && !is_top && !options.all) continue;
    add({{row.name}, row.branches, is_top ? TableRow::Style::strong : TableRow::Style::plain},
        bytes, kinds);
  }
  const double other = memory.kinds.of(MemoryKind::other).value_or(0);
  if (other > 0 && !table.rows.empty() && !options.top && options.filter.empty()) {
    add({.cells = {"other"}, .style = TableRow::Style::faint}, other, {});
    table.notes.emplace_back(explain_other(result));
  }
  table.drop_empty_columns();
  if (is_grouped)
    table.notes.emplace_back("A * stands for all the repeated blocks. --all shows each layer.");
  if (!is_grouped && outline.is_folded && !options.depth) table.notes.emplace_back(folded_note);
  return table;
}

std::string describe_lifetime(const TensorRow& tensor, const TimeScale& time) {
  if (!tensor.start_ms && !tensor.end_ms) return "always";
  return fmt::format("{} to {}", tensor.start_ms ? time(tensor.start_ms) : "before",
                     tensor.end_ms ? time(tensor.end_ms) : "after");
}

// Tensors that differ only in their block would fill the list, so they share the first one's row.
Table tabulate_tensors(const Result& result, const Options& options) {
  constexpr int usual_rows = 10;
  const TimeScale time(result.profiled_ms.value_or(result.memory->at_ms.value_or(1)), 3);
  Table table{.columns = {{"Largest tensors", Column::Kind::name},
                          {"Kind", Column::Kind::label},
                          {"Shape"},
                          {"Size"},
                          {"Alive, " + time.unit()},
                          {"Like it"}}};
  const auto likeness = [](const TensorRow& tensor) {
    std::string letters = tensor.layer.value_or("") + tensor.name;
    std::erase_if(letters, [](char letter) { return letter >= '0' && letter <= '9'; });
    return std::tuple(letters, tensor.kind, tensor.bytes);
  };
  std::map<decltype(likeness(TensorRow())), std::pair<size_t, int>>
      rows;  // Its place, and how many.
  const int limit = options.top.value_or(options.all ? INT32_MAX : usual_rows);
  for (const TensorRow& tensor : result.memory->tensors) {
    if (!passes(tensor, options.filter)) continue;
    const auto alike = rows.find(likeness(tensor));
    if (alike != rows.end() && !options.all) {
      table.rows[alike->second.first].cells.back() = fmt::format("{} more", ++alike->second.second);
      continue;
    }
    if (std::ssize(table.rows) == limit) continue;
    rows[likeness(tensor)] = {table.rows.size(), 0};
    // ONNX's names, and those of weights, have the layer in them.
    const std::string layer = tensor.layer.value_or("");
    const bool names_layer =
        layer.empty() || tensor.name.starts_with('/') || contains(tensor.name, layer);
    const bool has_times = result.memory->at_ms.has_value();
    table.rows.push_back(
        {{names_layer ? tensor.name : fmt::format("{}: {}", layer, tensor.name),
          std::string(name_of(tensor.kind)), tensor.shape ? graph::format_shape(*tensor.shape) : "",
          bytes_or_blank(tensor.bytes), has_times ? describe_lifetime(tensor, time) : "", ""}});
  }
  table.drop_empty_columns();
  return table;
}

Table tabulate_kinds(std::span<const Result> results) {
  Table table{.columns = {{"At the peak", Column::Kind::name}}};
  for (const Result& result : results) {
    const std::string& title = result.context.run_case.title;
    table.columns.push_back(
        {result.context.interleaving ? result.context.contender_name() : title});
  }
  const auto add = [&](std::string name, TableRow::Style style, const auto& bytes_of) {
    TableRow row{.cells = {std::move(name)}, .style = style};
    for (const Result& result : results) {
      row.cells.push_back(result.memory ? bytes_or_blank(bytes_of(*result.memory)) : "");
    }
    if (std::ranges::count(row.cells, "") < std::ssize(results))
      table.rows.push_back(std::move(row));
  };
  for (size_t kind = 0; kind < memory_kind_names.size(); ++kind) {
    add(std::string(memory_kind_names[kind]), TableRow::Style::plain,
        [kind](const MemoryUse& memory) { return memory.kinds[kind]; });
  }
  add("Peak", TableRow::Style::strong, [](const MemoryUse& memory) { return memory.peak_bytes; });
  add("spare, in the allocator", TableRow::Style::faint,
      [](const MemoryUse& memory) { return memory.spare_bytes; });
  return table;
}

}  // namespace

std::vector<LayerRow> weighed_by_memory(std::vector<LayerRow> layers) {
  for (LayerRow& layer : layers) {
    layer.self_ms = layer.total_ms = layer.bytes_at_peak.value_or(0);
    layer.backward_ms = layer.device_ms = layer.flops = std::nullopt;
    layer.calls = layer.total_ms > 0.0 ? 1 : 0;
    if (layer.parent >= 0) *layers[layer.parent].self_ms -= *layer.total_ms;
  }
  return layers;
}

Holders find_holders(const Result& result) {
  Holders holders{analyze::group_layers(result)};
  holders.tree.rows = weighed_by_memory(std::move(holders.tree.rows));
  holders.portions = analyze::cut_into_portions(Result(), holders.tree);
  return holders;
}

void lay_out_memory(std::span<const Result> results, const Options& options, Section section,
                    std::vector<Section>& sections) {
  const Result& highest = *std::ranges::max_element(results, {}, [](const Result& result) {
    return result.memory ? result.memory->peak_bytes : -1;
  });
  std::vector<std::string> findings = std::exchange(section.findings, {});
  std::vector<std::string> warnings = std::exchange(section.warnings, {});
  if (highest.memory) {
    if (results.size() > 1) {
      section.table = tabulate_kinds(results);
      sections.push_back(std::exchange(section, {.headline = highest.label()}));
    }
    std::ranges::copy(explain_peak(highest), std::back_inserter(section.details));
    section.table = tabulate_layers(highest, options);
    sections.push_back(std::exchange(section, {.table = tabulate_tensors(highest, options)}));
  } else if (highest.context.error.empty()) {
    section.table.notes = {describe_missing_memory(highest)};
  }
  section.findings = std::move(findings);
  section.warnings = std::move(warnings);
  sections.push_back(std::move(section));
}

std::string describe_memory_change(const Result& before, const Result& after) {
  constexpr double least_share = 0.005;
  const Figure ratio = analyze::peak_ratio(before, after);
  if (!ratio) return "";
  std::vector<std::string> parts;
  for (size_t kind = 0; kind < memory_kind_names.size(); ++kind) {
    const double change =
        after.memory->kinds[kind].value_or(0) - before.memory->kinds[kind].value_or(0);
    if (std::abs(change) <= least_share * before.memory->peak_bytes) continue;
    parts.push_back(fmt::format("{} {}", memory_kind_names[kind], signed_bytes(change)));
  }
  return fmt::format("Peak memory: {} → {}, {:.2f}x{}", format_bytes(before.memory->peak_bytes),
                     format_bytes(after.memory->peak_bytes), *ratio,
                     parts.empty() ? "" : fmt::format(" ({})", fmt::join(parts, ", ")));
}

Table memory_change_view(const Result& before, const Result& after, const Options& options) {
  const bool is_grouped = shows_groups(before, options) && shows_groups(after, options);
  const auto own_bytes = [is_grouped](const Result& result) {
    std::vector<LayerRow> layers =
        weighed_by_memory(is_grouped ? analyze::group_layers(result).rows : result.layers);
    for (LayerRow& layer : layers) {
      layer.bytes_at_peak = layer.self_ms;
      if (layer.parent < 0) layer.path = "(own tensors)";
    }
    layers.push_back(
        {.path = "other", .bytes_at_peak = result.memory->kinds.of(MemoryKind::other)});
    return layers;
  };
  std::vector<analyze::MemoryChange> rows =
      analyze::match_memory(own_bytes(before), own_bytes(after));
  const auto change_of = [](const analyze::MemoryChange& row) {
    return row.after_bytes.value_or(0) - row.before_bytes.value_or(0);
  };
  std::erase_if(rows, [&](const analyze::MemoryChange& row) {
    return change_of(row) == 0 || !passes(row, options.filter);
  });
  std::ranges::stable_sort(rows, std::greater(),
                           [&](const auto& row) { return std::abs(change_of(row)); });

  const int usual_rows = options.view == View::memory ? 30 : 6;
  const int64_t limit = options.top.value_or(options.all ? INT32_MAX : usual_rows);
  if (std::ssize(rows) > limit + 1) {
    analyze::MemoryChange rest{.path = fmt::format("… {} more", std::ssize(rows) - limit)};
    for (const analyze::MemoryChange& row : std::span(rows).subspan(limit)) {
      analyze::accumulate(rest.before_bytes, row.before_bytes);
      analyze::accumulate(rest.after_bytes, row.after_bytes);
    }
    rows.resize(limit);
    rows.push_back(std::move(rest));
  }
  Table table{
      .columns = {{"Held at the peak", Column::Kind::name}, {"Before"}, {"After"}, {"Change"}}};
  for (const analyze::MemoryChange& row : rows) {
    table.rows.push_back({{row.path, bytes_or_blank(row.before_bytes),
                           bytes_or_blank(row.after_bytes), signed_bytes(change_of(row))}});
  }
  if (rows.empty())
    table.notes.emplace_back("Each layer holds as much at the peak as it did before.");
  return table;
}

}  // namespace layerprof::report
