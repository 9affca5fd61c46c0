#include "report/torchprof.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "analyze/tables/roofline.h"
#include "report/figures.h"
#include "report/terminal_text.h"

namespace layerprof::report {
namespace {

using analyze::Figure;
using analyze::LayerOpRow;
using analyze::LayerRow;
using analyze::OpRow;
using Cells = std::vector<std::string>;

std::string spell_time(Figure ms) {
  if (!ms) return "";
  if (*ms >= 1000) return fmt::format("{:.3f}s", *ms / 1000);
  return *ms >= 1 ? fmt::format("{:.3f}ms", *ms)
                  : fmt::format("{:.3f}us", std::max(*ms, 0.0) * 1000);
}

std::string spell_memory(Figure bytes) {
  constexpr std::string_view units[] = {"Kb", "Mb", "Gb"};
  double size = bytes.value_or(0);
  if (std::abs(size) < 1024) return fmt::format("{:.0f} b", size);
  size_t unit = 0;
  for (size /= 1024; std::abs(size) >= 1024 && unit + 1 < std::size(units); ++unit) size /= 1024;
  return fmt::format("{:.2f} {}", size, units[unit]);
}

// Here the first row is the model alone, and the rows in brackets stand beside it.
bool is_outside(const LayerRow& layer) {
  return layer.parent == 0 && layer.role != profile::LayerRole::model;
}

class Writer {
 public:
  Writer(const analyze::Result& result, const TorchprofOptions& options)
      : result_(result),
        options_(options),
        has_backward_(result.layers.front().backward_ms.has_value()),
        children_(result.layers.size()),
        figures_(result.layers.size()) {
    for (int index = 1; index < std::ssize(result.layers); ++index) {
      const LayerRow& layer = result.layers[index];
      (is_outside(layer) ? outside_ : children_[layer.parent]).push_back(index);
    }
    add_up_layers();
  }

  std::string write() && {
    rows_.push_back(headings());
    // Depth first, without recursion, since a deep tree could overflow the call stack.
    std::vector<Place> places;
    for (const int layer : std::vector(outside_.rbegin(), outside_.rend()))
      places.push_back({layer, "", ""});
    places.push_back({0, "", ""});
    while (!places.empty()) {
      const Place place = std::move(places.back());
      places.pop_back();
      add_layer(place);
      const std::vector<int>& children = children_[place.layer];
      for (auto child = children.rbegin(); child != children.rend(); ++child) {
        const bool is_last = child == children.rbegin();
        places.push_back({*child, place.below + (is_last ? "└── " : "├── "),
                          place.below + (is_last ? " " : "│")});
      }
    }
    return draw();
  }

 private:
  struct Place {
    int layer;
    std::string branches;
    std::string below;
  };

  // A layer's figures are given the form of an operator's, so that one function writes both.
  void add_up_layers() {
    for (const LayerOpRow& row : result_.layer_ops) {
      if (row.is_backward) continue;
      OpRow& own = figures_[row.layer];
      analyze::accumulate(own.self_memory_bytes, row.op.self_memory_bytes);
      analyze::accumulate(own.device_self_memory_bytes, row.op.device_self_memory_bytes);
    }
    for (size_t index = figures_.size(); index-- > 0;) {
      const LayerRow& layer = result_.layers[index];
      OpRow& own = figures_[index];
      own.calls = layer.calls;
      own.self_ms = layer.self_ms;
      own.total_ms = layer.total_ms;
      own.device_ms = layer.device_self_ms;
      own.device_total_ms = layer.device_ms;
      analyze::accumulate(own.memory_bytes, own.self_memory_bytes);
      analyze::accumulate(own.device_memory_bytes, own.device_self_memory_bytes);
      if (layer.parent < 0 || is_outside(layer)) continue;
      analyze::accumulate(figures_[layer.parent].memory_bytes, own.memory_bytes);
      analyze::accumulate(figures_[layer.parent].device_memory_bytes, own.device_memory_bytes);
    }
    root_backward_ms_ = result_.layers.front().backward_ms;
    for (const int index : outside_) {
      const LayerRow& layer = result_.layers[index];
      analyze::accumulate(figures_.front().total_ms, layer.total_ms, -1);
      analyze::accumulate(figures_.front().device_total_ms, layer.device_ms, -1);
      analyze::accumulate(root_backward_ms_, layer.backward_ms, -1);
    }
  }

  Cells headings() const {
    Cells cells = {"Module", "Self CPU total", "CPU total"};
    if (options_.shows_device) cells.insert(cells.end(), {"Self CUDA total", "CUDA total"});
    if (options_.shows_memory) cells.insert(cells.end(), {"Self CPU Mem", "CPU Mem"});
    if (options_.shows_memory && options_.shows_device) {
      cells.insert(cells.end(), {"Self CUDA Mem", "CUDA Mem"});
    }
    cells.emplace_back("Number of Calls");
    if (has_backward_) cells.emplace_back("Backward total");
    return cells;
  }

  void add_row(const std::string& name, const OpRow& figures, Figure backward_ms) {
    Cells& cells =
        rows_.emplace_back(Cells{name, spell_time(figures.self_ms), spell_time(figures.total_ms)});
    if (options_.shows_device) {
      cells.push_back(spell_time(figures.device_ms.value_or(0)));
      cells.push_back(spell_time(figures.device_total_ms.value_or(0)));
    }
    if (options_.shows_memory) {
      cells.push_back(spell_memory(figures.self_memory_bytes));
      cells.push_back(spell_memory(figures.memory_bytes));
    }
    if (options_.shows_memory && options_.shows_device) {
      cells.push_back(spell_memory(figures.device_self_memory_bytes));
      cells.push_back(spell_memory(figures.device_memory_bytes));
    }
    cells.push_back(figures.calls ? fmt::format("{:.0f}", *figures.calls) : "");
    if (has_backward_) cells.push_back(spell_time(backward_ms));
  }

  void add_layer(const Place& place) {
    const LayerRow& layer = result_.layers[place.layer];
    const std::string name =
        place.branches + printable(layer.parent < 0 ? result_.context.subject
                                                    : layer.path.substr(layer.path.rfind('.') + 1));
    if (!options_.selects(layer.path) || layer.calls == 0.0) {
      rows_.push_back({name});
      return;
    }
    add_row(name, figures_[place.layer], layer.parent < 0 ? root_backward_ms_ : layer.backward_ms);
    if (!options_.shows_events) return;
    const auto ops =
        std::ranges::equal_range(result_.layer_ops, place.layer, {}, &LayerOpRow::layer);
    for (const LayerOpRow& row : ops) {
      const bool is_last = &row == &ops.back() && children_[place.layer].empty();
      OpRow figures = row.op;
      Figure backward_ms;
      if (row.is_backward) {
        backward_ms = std::exchange(figures.total_ms, std::nullopt);
        figures.self_ms.reset();
      }
      add_row(place.below + (is_last ? "└── " : "├── ") + printable(row.op.name), figures,
              backward_ms);
    }
  }

  std::string draw() {
    std::vector<int> widths(rows_.front().size(), 0);
    for (Cells& cells : rows_) {
      cells.resize(widths.size());
      for (size_t column = 0; column < cells.size(); ++column) {
        widths[column] = std::max(widths[column], display_width(cells[column]));
      }
    }
    std::string text;
    const auto add_line = [&](const Cells& cells, char filler) {
      for (size_t column = 0; column < cells.size(); ++column) {
        if (column > 0) text += {filler, '|', filler};
        text += cells[column] + std::string(widths[column] - display_width(cells[column]), filler);
      }
      text.erase(text.find_last_not_of(' ') + 1);
      text += '\n';
    };
    for (const Cells& cells : rows_) {
      add_line(cells, ' ');
      if (&cells == &rows_.front()) add_line(Cells(widths.size()), '-');
    }
    return text;
  }

  const analyze::Result& result_;
  const TorchprofOptions& options_;
  bool has_backward_;
  std::vector<std::vector<int>> children_;
  std::vector<int> outside_;
  std::vector<OpRow> figures_;
  Figure root_backward_ms_;
  std::vector<Cells> rows_;
};

}  // namespace

bool TorchprofOptions::selects(const std::string& path) const {
  return !is_limited_to_paths || std::ranges::count(paths, "." + path) > 0;
}

std::string write_torchprof(const analyze::Result& result, const TorchprofOptions& options) {
  return result.layers.empty() ? "" : Writer(result, options).write();
}

}  // namespace layerprof::report
