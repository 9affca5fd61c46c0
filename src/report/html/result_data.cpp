#include "report/html/result_data.h"

#include <fmt/format.h>

#include <algorithm>

#include "analyze/tables/roofline.h"
#include "platform/text.h"
#include "report/figures.h"
#include "report/html/generation_data.h"
#include "report/html/run_data.h"
#include "report/html/tree.h"
#include "report/sections.h"

namespace layerprof::report {
namespace {

using analyze::Figure;
using analyze::LayerRow;
using analyze::Result;

void add_tree(DataWriter& json, const Result& result, const PageTree& tree) {
  json.add("families", tree.families);
  json.add_each("rows", tree.rows, [&](const TreeRow& row) {
    json.key("parent").value(row.parent);
    json.add("kind", row.kind ? name_of(*row.kind) : "rest");
    json.add("name", row.name);
    json.add("type", row.type);
    if (const ptrdiff_t id = &row - tree.rows.data(); id < std::ssize(result.layers)) {
      const LayerRow& layer = result.layers[id];
      json.add("path", layer.path);
      json.add("fusedInto", layer.fused_into);
      json.add("absorbed", layer.absorbed);
      json.add("allocated", layer.allocated_bytes);
      if (layer.bytes_at_peak > 0.0) json.add("atPeak", layer.bytes_at_peak);
      if (layer.weight_bytes > 0.0) json.add("weights", layer.weight_bytes);
    }
    if (row.is_backward) json.key("isBackward").value(true);
    json.add("calls", row.calls);
    json.add("total", row.total_ms);
    json.add("stddev", row.stddev_ms);
    json.add("own", row.own_ms);
    json.add("backward", row.backward_ms);
    json.add("device", row.device_ms);
    add_throughput(json, row.executed);
    if (row.width[host_clock] > 0) json.add("hostWidth", row.width[host_clock]);
    if (row.width[device_clock] > 0) json.add("deviceWidth", row.width[device_clock]);
    json.add("family", row.family);
    json.add("inputs", row.inputs);
    json.add("outputs", row.outputs);
    json.add("kernel", row.kernel);
    json.add("provider", row.provider);
    json.add("sources", row.sources);
    json.add("wrapped", row.wrapped);
  });
}

// The tables by name, over all layers.
void add_flat_tables(DataWriter& json, const Result& result) {
  json.add_each("ops", result.ops, [&](const analyze::OpRow& op) {
    json.add("kind", "op");
    json.add("name", op.name);
    json.add("calls", op.calls);
    json.add("total", op.total_ms);
    json.add("own", op.self_ms);
    json.add("device", op.device_ms);
    json.add("hostWidth", op.self_ms);
    json.add("deviceWidth", op.device_ms);
    add_throughput(json, op.executed);
  });
  for (const bool is_api : {false, true}) {
    json.add_each(is_api ? "api" : "kernels", is_api ? result.api : result.kernels,
                  [&](const analyze::CallRow& row) {
                    json.add("kind", name_of(row.kind));
                    json.add("name", row.name);
                    json.add("calls", row.calls);
                    json.add(is_api ? "total" : "device", row.total_ms);
                    json.add(is_api ? "hostWidth" : "deviceWidth", row.total_ms);
                    json.add("min", row.min_ms);
                    json.add("max", row.max_ms);
                  });
  }
}

void add_passes(DataWriter& json, const analyze::Passes& passes, double whole_ms) {
  if (passes.backward_ms <= 0) return;
  json.key("passes").begin_object();
  json.add("forward", passes.forward_ms);
  json.add("backward", passes.backward_ms);
  json.add("other", std::max(whole_ms - passes.forward_ms - passes.backward_ms, 0.0));
  json.add_each("layers", passes.layers, [&](const analyze::LayerPasses& layer) {
    json.key("row").value(layer.layer);
    json.add("forward", layer.forward_ms);
    json.add("backward", layer.backward_ms);
  });
  json.end_object();
}

// Why the tree's total may differ from the headline.
std::string_view explain_whole(const Result& result, Clock clock) {
  if (clock == device_clock) return "summed over GPU work";
  if (result.wall_ms) return "in a profiled run";
  return result.profiled_ms ? "in all" : "summed over the rows";
}

// The first is the one that the page opens with.
void add_clocks(DataWriter& json, const Result& result, const PageTree& tree) {
  std::vector<Clock> clocks = {device_clock, host_clock};
  if (result.is_waiting_for_device()) clocks = {host_clock, device_clock};
  std::erase_if(clocks, [&](Clock clock) { return tree.whole[clock] <= 0; });
  json.add_each("clocks", clocks, [&](Clock clock) {
    json.add("key", clock == host_clock ? "host" : "device");
    json.add("label", clock == host_clock && !result.is_device_clock ? "host" : "GPU");
    json.add("whole", tree.whole[clock]);
    json.add("meaning", explain_whole(result, clock));
    add_passes(json, tree.passes[clock], tree.whole[clock]);
  });
}

// A point is a layer's own work, so that none is plotted twice. The longest come first.
void add_roofline(DataWriter& json, const Result& result, const PageTree& tree) {
  const auto time_of = [&tree](int id) {
    return *tree.own_work[id].flops / *tree.own_work[id].gflops_per_s / analyze::nanoseconds_per_ms;
  };
  std::vector<int> layers;
  for (int id = 0; id < std::ssize(tree.own_work); ++id) {
    if (tree.own_work[id].gflops_per_s && tree.own_work[id].bytes > 0.0) layers.push_back(id);
  }
  if (layers.empty()) return;
  std::ranges::stable_sort(layers, std::greater(), time_of);
  json.key("roofline").begin_object();
  json.add_each("points", layers, [&](int id) {
    const analyze::Throughput& work = tree.own_work[id];
    json.key("row").value(id);
    json.add("intensity", *work.flops / *work.bytes);
    json.add("gflops", work.gflops_per_s);
    json.add("roof", work.roofline);
    json.add("ms", time_of(id));
  });
  if (const std::optional<profile::Ceilings>& ceilings = result.context.hardware.ceilings) {
    json.add("peak", ceilings->gflops);
    if (result.recording &&
        std::ranges::any_of(result.recording->sites, &profile::Site::is_integer)) {
      json.add("integerPeak", ceilings->int8_gops);
    }
    json.add_each("bandwidths", ceilings->bandwidths, [&](const profile::Bandwidth& level) {
      const bool is_memory = &level == &ceilings->bandwidths.back();
      json.add("name", is_memory ? "memory" : "cache");
      json.add("gbytes", level.gbytes_per_s);
    });
  }
  json.end_object();
}

void add_error_budget(DataWriter& json, const std::optional<profile::Tuning>& tuning) {
  if (!tuning || !tuning->error_budget) return;
  json.key("errorBudget").begin_object();
  json.add("limit", tuning->error_budget->max_error);
  json.add_each("mixes", tuning->error_budget->trade_offs, [&](const profile::TradeOff& mix) {
    json.add("error", mix.error);
    json.add("ms", static_cast<double>(mix.time) / analyze::nanoseconds_per_ms);
    json.key("layers").value(mix.lowered_layers);
    json.key("isChosen").value(mix.is_chosen);
  });
  json.end_object();
}

struct KeyFigure {
  std::string_view label;
  std::string value;
  std::string note;
};

std::vector<KeyFigure> list_key_figures(const Result& result) {
  std::vector<KeyFigure> figures;
  const analyze::Throughput work =
      result.layers.empty() ? analyze::Throughput() : result.layers.front().executed;
  if (work.gflops_per_s) {
    figures.push_back({"Work", format_quantity(*work.flops) + "FLOP", "in a run"});
    figures.push_back(
        {"Rate", format_quantity(*work.gflops_per_s * 1e9) + "FLOP/s",
         work.roofline ? format_percent(work.roofline, 0) + " of the roof" : "while computing"});
    for (KeyFigure& figure : figures) {
      figure.value.insert(figure.value.find_first_not_of("0123456789."), " ");
    }
  }
  if (const analyze::DeviceTime& gpu = result.device; gpu.span_ms > 0.0) {
    figures.push_back(
        {"GPU busy", format_percent(*gpu.busy_ms / *gpu.span_ms, 0),
         fmt::format("{} of {}", format_time(*gpu.busy_ms), format_time(*gpu.span_ms))});
  }
  Figure launches;
  for (const analyze::CallRow& row : result.kernels) analyze::accumulate(launches, row.calls);
  if (launches) {
    figures.push_back({"Kernels and copies", format_calls(launches),
                       fmt::format("{} distinct", result.kernels.size())});
  }
  if (result.memory) {
    figures.push_back({"Memory", format_bytes(result.memory->peak_bytes),
                       result.memory->failure ? "when it ran out" : "at its peak"});
  } else if (result.context.peak_memory_bytes() > 0) {
    figures.push_back({"Memory",
                       format_bytes(static_cast<double>(*result.context.peak_memory_bytes())),
                       "at its peak"});
  }
  return figures;
}

std::string headline_for_no_total(const Result& result, const PageTree& tree) {
  if (!result.context.error.empty()) return "Failed";
  const Clock clock = tree.main_clock();
  if (tree.whole[clock] <= 0) {
    return result.memory ? format_bytes(result.memory->peak_bytes) + " of tensors" : "";
  }
  return fmt::format("{} {}", format_time(tree.whole[clock]), explain_whole(result, clock));
}

}  // namespace

void add_throughput(DataWriter& json, const analyze::Throughput& executed) {
  json.add("flops", executed.flops);
  json.add("bytes", executed.bytes);
  json.add("gflops", executed.gflops_per_s);
  json.add("roof", executed.roofline);
}

void add_headline(DataWriter& json, const Headline& headline) {
  json.add("lead", headline.answer);
  json.add("aside", headline.remarks);
}

void add_result(DataWriter& json, const Result& result) {
  const PageTree tree = make_tree(result);
  // In the words of the text report.
  const Section section = describe_result(result);
  const Headline headline = headline_of(result);
  json.add("title", section.title);
  add_headline(json,
               headline.answer.empty() ? Headline{headline_for_no_total(result, tree)} : headline);
  json.add("answers", section.answers);
  json.add("details", section.details);
  json.add("warnings", section.warnings);
  json.add_each("findings", result.findings, [&](const analyze::Finding& finding) {
    json.add("kind", finding.kind);
    json.key("rule").value(finding.rule);
    json.add("text", finding.text);
    json.add("rows", finding.rows);
  });
  json.add_each("figures", list_key_figures(result), [&](const KeyFigure& figure) {
    json.add("label", figure.label);
    json.add("value", figure.value);
    json.add("note", figure.note);
  });

  add_clocks(json, result, tree);
  add_tree(json, result, tree);
  add_flat_tables(json, result);
  add_groups(json, result);
  add_roofline(json, result, tree);
  add_error_budget(json, result.context.tuning);
  add_run(json, result);
}

}  // namespace layerprof::report
