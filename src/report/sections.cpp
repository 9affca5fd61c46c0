#include "report/sections.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <utility>

#include "analyze/ranks.h"
#include "graph/graph.h"
#include "platform/text.h"
#include "report/backend_view.h"
#include "report/category_view.h"
#include "report/comparison_view.h"
#include "report/figures.h"
#include "report/finding_lists.h"
#include "report/generation_view.h"
#include "report/group_view.h"
#include "report/memory_view.h"
#include "report/memory_words.h"
#include "report/rank_view.h"
#include "report/tuning_view.h"
#include "report/views.h"

namespace layerprof::report {
namespace {

using analyze::Result;
using profile::Context;

std::string join(const auto& parts, std::string_view separator) {
  return fmt::format("{}", fmt::join(parts, separator));
}

std::string describe_inputs(const Context& context) {
  constexpr size_t most_inputs = 4;
  std::vector<std::string> parts;
  for (const profile::NamedShape& input : context.run_case.inputs) {
    if (parts.size() + 1 == most_inputs && context.run_case.inputs.size() > most_inputs) {
      parts.push_back(fmt::format("{} more", context.run_case.inputs.size() - parts.size()));
      break;
    }
    parts.push_back(input.name + " " + graph::format_shape(input.shape));
  }
  return join(parts, ", ");
}

std::string describe_overhead(double overhead) {
  if (overhead >= 1) return fmt::format("{:.1f}x as long when profiled", 1 + overhead);
  if (overhead >= 0.005) return fmt::format("profiling adds {:.0f}%", 100 * overhead);
  if (overhead > -0.005) return "profiling adds under 1%";
  return fmt::format("profiled runs were {:.0f}% faster", -100 * overhead);
}

// Empty unless some of the GPU's work could be counted.
std::string describe_gpu_roof(const Result& result) {
  const auto has_rate = [](const analyze::OpRow& op) {
    return op.executed.gflops_per_s && op.device_total_ms > 0.0;
  };
  if (std::ranges::none_of(result.ops, has_rate) || result.executor() != analyze::Executor::other)
    return "";
  const profile::Hardware& hardware = result.context.hardware;
  if (!hardware.gpu_peaks)
    return "The GPU's peaks are not known. With `layerprof show --gpu NAME` there is a roof.";
  return fmt::format("Roof: {}, with {:.0f} TFLOP/s for most of this work, and {:.0f} GB/s.",
                     hardware.gpu_peaks->name, hardware.ceilings->gflops / 1000,
                     hardware.gpu_peaks->gbytes_per_s);
}

std::vector<std::string> make_details(std::span<const Result> results) {
  std::set<std::string> assumed;
  int64_t dropped_plain = 0;
  int64_t dropped_profiled = 0;
  for (const Result& result : results) {
    for (const auto& [name, size] : result.context.run_case.assumed_sizes) {
      assumed.insert(fmt::format("{}={}", name, size));
    }
    dropped_plain += result.wall_ms ? static_cast<int64_t>(result.wall_ms->dropped) : 0;
    dropped_profiled += result.dropped_runs;
  }
  std::vector<std::string> details;
  if (!assumed.empty()) {
    details.push_back(
        fmt::format("Assumed {} (--dim or --shape sets sizes).", join(assumed, ", ")));
  }
  if (dropped_plain + dropped_profiled > 0) {
    details.push_back(fmt::format("Dropped as disturbed: {} plain and {}.", dropped_plain,
                                  counted(dropped_profiled, "profiled run")));
  }
  if (const analyze::Figure ms = notable_profiler_ms(results.back())) {
    details.push_back(
        fmt::format("The profiler's own cost{} has been taken out of the rows.",
                    results.size() == 1 ? fmt::format(", {} a run,", format_time(*ms)) : ""));
  }
  for (const analyze::DeviceTime& gpu :
       results.size() == 1 ? results[0].devices : std::vector<analyze::DeviceTime>()) {
    details.push_back(fmt::format(
        "GPU {}: busy for {} and idle for {} ({} busy).", *gpu.device, format_time(*gpu.busy_ms),
        format_time(*gpu.span_ms - *gpu.busy_ms), format_percent(*gpu.busy_ms / *gpu.span_ms, 0)));
  }
  if (results.size() == 1) details.push_back(describe_gpu_roof(results[0]));
  std::erase(details, "");
  return details;
}

Table make_table(const Result& result, const Options& options) {
  const View view = choose_view(result, options);
  bool has_rows = false;
  with_table(view, [&](auto rows) { has_rows = !(result.*rows).empty(); });
  if (!has_rows) {
    if (!result.context.error.empty()) return {};
    constexpr std::string_view contents[] = {
        "layers",      "graph nodes",          "operators",
        "GPU kernels", "calls of a GPU's API", "repeated blocks",
        "tensors",     "shapes of operators"};
    return {.notes = {fmt::format("This profile has no {}.", contents[static_cast<size_t>(view)])}};
  }
  Table table;
  if (view == View::layers) table = layer_view(result, options);
  if (view == View::nodes) table = node_view(result, options);
  if (view == View::ops || view == View::ops_by_shape) table = op_view(result, options);
  if (view == View::kernels) table = call_view(result.kernels, options);
  if (view == View::api) table = call_view(result.api, options);
  if (table.rows.empty()) {
    table.notes = {fmt::format("Nothing matches --filter {0}; *{0}* would match a part of a name.",
                               options.filter)};
  }
  return table;
}

// A table of results side by side has one time a row, so it must say whose that is.
Table with_note_on_clock(Table table, std::span<const Result> results) {
  if (std::ranges::any_of(results, [](const Result& one) { return one.is_led_by_device(); })) {
    table.notes.emplace_back("For what ran on a GPU, a row's time is the GPU's, not the host's.");
  }
  return table;
}

// All of the section for one result or one series, but its table.
Section describe(std::span<const Result> results) {
  const Context& first = results.front().context;
  const bool is_sweep = results.size() > 1;
  std::string inputs = describe_inputs(first);
  if (is_sweep) inputs = counted(std::ssize(results), inputs.empty() ? "column" : "shape");
  Section section{.title = {first.subject, inputs.empty() ? first.run_case.title : inputs,
                            std::string(name_of(first.phase)), describe_runtime(first)},
                  .details = make_details(results)};
  std::erase(section.title, "");
  if (!is_sweep) section.headline = headline_of(results.front()).text();
  if (!is_sweep) section.answers = {describe_steps(results.front())};
  std::ranges::copy(describe_peaks(results), std::back_inserter(section.answers));
  std::erase(section.answers, "");
  for (const Result& result : results) {
    const std::string prefix = is_sweep ? result.context.run_case.title + ": " : "";
    if (const auto& tuning = result.context.tuning) {
      section.details.push_back(prefix + describe_tuning(*tuning));
      std::ranges::copy(describe_error_budget(*tuning), std::back_inserter(section.details));
      if (tuning->recipe) section.python = python_lines(*tuning->recipe);
    }
    add_problems(result, prefix, section.warnings);
  }
  section.findings = list_findings_of_sweep(results);
  return section;
}

const Result& first_measured(std::span<const Result> results) {
  const auto measured =
      std::ranges::find(results, "", [](const Result& one) { return one.context.error; });
  return measured == results.end() ? results.front() : *measured;
}

Table make_table(std::span<const Result> results, const Options& options) {
  if (results.size() == 1) return make_table(results.front(), options);
  const View view = choose_view(first_measured(results), options);
  return with_note_on_clock(sweep_view(results, view, options), results);
}

// `draw` makes a table of layers. Where groups are wanted, it is given those as the layers.
Table with_groups_if_wanted(std::span<const Result> results, Options options, const auto& draw) {
  const Result& measured = first_measured(results);
  if (!wants_groups(measured, options)) return draw(results, options);
  std::vector<Result> grouped;
  for (const Result& result : results) grouped.push_back(with_groups_as_layers(result));
  options.view = View::layers;
  options.events = false;
  Table table = draw(grouped, options);
  if (measured.groups.empty()) {
    table.notes.emplace_back("This profile has no repeated blocks.");
    return table;
  }
  if (std::erase(table.notes, folded_note) > 0) {
    table.notes.emplace_back("Small groups are folded: --view groups --all unfolds them.");
  }
  table.notes.emplace(table.notes.begin(), groups_note);
  const std::vector<std::string> odd = describe_odd_blocks(measured);
  table.notes.insert(table.notes.begin(), odd.begin(), odd.end());
  return table;
}

void add_sections(std::span<const Result> results, const Options& options,
                  std::vector<Section>& sections) {
  Section section = describe(results);
  if (choose_view(first_measured(results), options) == View::memory) {
    return lay_out_memory(results, options, std::move(section), sections);
  }
  const auto draw = [](std::span<const Result> shown, const Options& chosen) {
    return make_table(shown, chosen);
  };
  const bool shows_categories =
      results.size() == 1 && is_first_look(options) && opens_on_categories(results.front());
  section.table = shows_categories ? category_view(results.front())
                                   : with_groups_if_wanted(results, options, draw);
  sections.push_back(std::move(section));
}

// One shape on several back ends. Nodes and operators differ between back ends and cannot be
// matched up, so each back end then gets a table of its own, after the comparison.
void add_comparison(const analyze::Report& report, size_t first, size_t count,
                    const Options& options, std::vector<Section>& sections) {
  const std::span results(&report.results[first], count);
  Section section = describe_backends(report, first, count);
  std::vector<std::string> subjects;
  for (const Result& result : results) {
    const std::string& subject = result.context.subject;
    if (std::ranges::count(subjects, subject) == 0) subjects.push_back(subject);
  }
  section.title = {join(subjects, ", "), describe_inputs(results[0].context),
                   std::string(name_of(results[0].context.phase)),
                   describe_runtime(results[0].context)};
  std::erase(section.title, "");
  std::ranges::copy(make_details(results), std::back_inserter(section.details));
  section.answers = describe_peaks(results);
  const View view = options.view.value_or(View::layers);
  if ((view != View::layers && view != View::groups) || options.events) {
    sections.push_back(std::move(section));
    for (const Result& result : results) add_sections({&result, 1}, options, sections);
    return;
  }
  if (count == 2 && had_nothing_to_tune(results.back().context)) {
    section.table = make_table(results.front(), options);
  } else {
    section.table = with_groups_if_wanted(
        results, options, [&](std::span<const Result> shown, const Options& chosen) {
          return with_note_on_clock(backend_view(report, first, shown, chosen), results);
        });
  }
  section.findings = list_findings_of_backends(results);
  for (const Result& result : results) {
    add_problems(result, result.context.contender_name() + ": ", section.warnings);
  }
  sections.push_back(std::move(section));
}

}  // namespace

std::string describe_runtime(const Context& context) {
  std::vector<std::string> parts = {
      std::string(trim(context.runtime.name + " " + context.runtime.version)),
      context.hardware.description};
  if (context.runtime.threads) parts.push_back(counted(*context.runtime.threads, "thread"));
  if (context.runtime.fused == false) parts.emplace_back("unfused");
  if (context.rank) parts.push_back(fmt::format("rank {}", *context.rank));
  std::erase(parts, "");
  return join(parts, ", ");
}

analyze::Figure notable_profiler_ms(const Result& result) {
  constexpr double least_share = 0.01;
  const analyze::Figure ms = analyze::in_ms(result.context.timing.profiler_time);
  return ms >= least_share * result.profiled_ms.value_or(0) ? ms : std::nullopt;
}

std::string describe_run_time(const Result& result) {
  const analyze::Figure spread =
      result.wall_ms ? result.wall_ms->stddev : result.profiled_stddev_ms;
  const TimeScale time(result.run_ms().value_or(0), 3);
  return fmt::format("{} {}{}", time(result.run_ms()), time.unit(),
                     spread ? " ± " + time(spread) : "");
}

Headline headline_of(const Result& result) {
  if (!result.run_ms()) return {};
  if (!result.wall_ms && result.runs == 1) return {describe_run_time(result) + " in all"};
  std::vector<std::string> remarks = {counted(result.runs.value_or(1), "run")};
  if (const auto first = result.context.timing.first_run_time) {
    remarks.push_back("first run " + format_time(analyze::in_ms(*first)));
  }
  if (result.context.run_case.batch > 1 && result.ms_per_item()) {
    remarks.push_back(format_time(*result.ms_per_item()) + " an item");
  }
  if (result.tokens_per_s())
    remarks.push_back(fmt::format("{:.1f} tokens a second", *result.tokens_per_s()));
  if (result.overhead) remarks.push_back(describe_overhead(*result.overhead));
  const bool is_step = result.context.phase == profile::Phase::decode;
  return {describe_run_time(result) + (is_step ? " a step" : " a run"), join(remarks, "; ")};
}

Section describe_result(const Result& result) { return describe({&result, 1}); }

View choose_view(const Result& result, const Options& options) {
  if (options.view) return *options.view;
  if (result.memory && (result.memory->failure || !result.run_ms())) return View::memory;
  if (result.has_named_layers()) return View::layers;
  if (!result.nodes.empty()) return View::nodes;
  if (!result.kernels.empty()) return View::kernels;
  if (!result.ops.empty()) return View::ops;
  return result.api.empty() ? View::layers : View::api;
}

std::string root_name(const Result& result) {
  const std::string& subject = result.context.subject;
  return subject.ends_with(".onnx") ? subject.substr(0, subject.rfind('.')) : subject;
}

std::vector<std::string> list_problems(const Result& result,
                                       std::optional<profile::WarningKind> left_out) {
  std::vector<std::string> problems;
  if (!result.context.error.empty()) problems.push_back("failed: " + result.context.error);
  for (const profile::Warning& warning : result.context.warnings) {
    if (warning.kind == left_out) continue;
    problems.push_back(fmt::format("{}: {}", name_of(warning.kind), warning.text));
  }
  std::vector<std::string> losses;
  for (const auto& [counter, count] : result.context.lost) {
    std::string what = counter;
    std::ranges::replace(what, '_', ' ');
    if (count > 0) losses.push_back(fmt::format("{} {}", what, count));
  }
  if (!losses.empty()) problems.push_back(fmt::format("lost: {}.", join(losses, ", ")));
  return problems;
}

void add_problems(const Result& result, const std::string& prefix,
                  std::vector<std::string>& texts) {
  for (const std::string& problem : list_problems(result)) texts.push_back(prefix + problem);
}

std::vector<Section> lay_out(const analyze::Report& report, const Options& options) {
  std::vector<Section> sections;
  if (!report.comparisons.empty()) return lay_out_comparisons(report, options);
  // Of a job's ranks, only the one that holds up the others is shown in full.
  if (const Result* straggler = analyze::find_straggler(report.results);
      straggler && !options.all) {
    sections.push_back(rank_section(report.results, *straggler));
    add_sections({straggler, 1}, options, sections);
    return sections;
  }
  size_t summarised = 0;  // The results before this one are in a generation's summary.
  for (auto first = report.results.begin(); first != report.results.end();) {
    const size_t index = first - report.results.begin();
    if (is_first_look(options) && index >= summarised &&
        first->context.phase != profile::Phase::whole) {
      const size_t count = analyze::count_phase_results({first, report.results.end()});
      const std::vector<Section> summary = lay_out_generation({first, count});
      sections.insert(sections.end(), summary.begin(), summary.end());
      summarised = index + count;
      const auto is_compared = [](const Result& one) { return one.relations.baseline.has_value(); };
      if (std::ranges::none_of(std::span(first, count), is_compared))
        first += static_cast<ptrdiff_t>(count);
      continue;
    }
    if (const size_t count = count_backends(report, index); count > 1) {
      add_comparison(report, index, count, options, sections);
      first += static_cast<ptrdiff_t>(count);
      continue;
    }
    const auto last = std::find_if_not(first + 1, report.results.end(), [&](const Result& next) {
      return next.relations.series == first->relations.series;
    });
    add_sections({first, last}, options, sections);
    first = last;
  }
  return sections;
}

}  // namespace layerprof::report
