#include "report/generation_view.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <map>
#include <set>

#include "analyze/gpu/kernel_uses.h"
#include "analyze/leading_clock.h"
#include "analyze/tables/groups.h"
#include "platform/text.h"
#include "report/category_view.h"
#include "report/figures.h"
#include "report/group_view.h"
#include "report/memory_words.h"

namespace layerprof::report {
namespace {

using analyze::Figure;
using analyze::GenerationResults;
using analyze::LeadingClock;
using analyze::Limit;
using analyze::Result;
using profile::Phase;
using Results = std::vector<const Result*>;

constexpr size_t most_rows = 6;
constexpr double least_phase_share = 0.02;
// Further below the roof than this, a faster machine of the same kind would hardly help.
constexpr double least_roofline = 0.3;

std::string format_rate(Figure rate) {
  return rate ? fmt::format("{:.{}f}", *rate, *rate < 99.95 ? 1 : 0) : "";
}

std::string title_of(Phase phase) {
  std::string name(name_of(phase));
  name.front() = static_cast<char>(std::toupper(name.front()));
  return name;
}

std::string_view name_limit(const analyze::Throughput& work) {
  const Limit limit = analyze::limit_of(work);
  if (limit == Limit::unknown) return "";
  if (work.roofline < least_roofline) return "neither";
  return limit == Limit::memory ? "memory" : "arithmetic";
}

// With no roof to go by, this says whether the time passes outside the kernels or operators.
std::string describe_waiting(const Result& result) {
  constexpr double least_waiting = 0.4;
  if (!(result.profiled_ms > 0.0) || result.ops.empty()) return "";
  double working_ms = 0;
  for (const analyze::OpRow& op : result.ops) working_ms += op.self_ms.value_or(0);
  if (result.is_led_by_device()) working_ms = result.device.busy_ms.value_or(0);
  const double waiting = 1 - working_ms / *result.profiled_ms;
  if (waiting < least_waiting) return "";
  return fmt::format("Bound by its calls: for {} of the time, no {} is running.",
                     format_percent(waiting, 0), result.is_led_by_device() ? "kernel" : "operator");
}

// A result's time, cut into named rows that add up.
struct Slice {
  std::string name;
  double ms = 0;
  analyze::Throughput work;
};

std::vector<Slice> slice(const Result& result) {
  std::vector<Slice> slices;
  if (analyze::do_layers_hide_kernels(result)) {
    for (const CategorySum& category : sum_categories(result))
      slices.push_back({category.whole.name, category.whole.ms});
    return slices;
  }
  const analyze::GroupTree tree = analyze::group_layers(result);
  for (const analyze::Portion& portion : analyze::cut_into_portions(result, tree)) {
    slices.push_back({name_of(tree, portion), portion.ms});
    if (!portion.is_own_work) slices.back().work = tree.rows[portion.row].executed;
  }
  if (result.has_named_layers()) return slices;
  slices.clear();
  for (const analyze::OpRow& op : result.ops) {
    slices.push_back({op.name, LeadingClock(result).own(op).mean_ms.value_or(0)});
  }
  std::ranges::stable_sort(slices, std::greater(), &Slice::ms);
  return slices;
}

const char* heading_for(const Result& result) {
  if (analyze::do_layers_hide_kernels(result)) return "Kernels";
  return result.has_named_layers() ? "Group" : "Operator";
}

Table tabulate_one(const Result& result) {
  const double whole = analyze::leading_ms(result);
  const std::vector<Slice> slices = slice(result);
  const TimeScale time(whole);
  Table table{.columns = {{heading_for(result), Column::Kind::name},
                          {"Time, " + time.unit()},
                          {"Share"},
                          {"", Column::Kind::bar}}};
  add_throughput_columns(table.columns);
  table.columns.push_back({"Bound by", Column::Kind::label});
  const auto add = [&](const Slice& row, TableRow::Style style) {
    std::vector<std::string> cells = {
        row.name, time(row.ms), format_percent(row.ms / whole, 1),
        style == TableRow::Style::faint ? "" : format_bar(row.ms / slices.front().ms)};
    add_throughput_cells(row.work, cells);
    cells.emplace_back(name_limit(row.work));
    table.rows.push_back({.cells = std::move(cells), .style = style});
  };
  double rest_ms = whole;
  for (const Slice& row : slices) {
    if (table.rows.size() == most_rows || row.ms < least_phase_share * whole) break;
    add(row, TableRow::Style::plain);
    rest_ms -= row.ms;
  }
  if (rest_ms > 1e-4 * whole) add({"all else", rest_ms}, TableRow::Style::faint);
  table.drop_empty_columns();
  table.notes = describe_odd_blocks(result);
  return table;
}

// The groups down, and the prompts across. A group is shown if it matters for any prompt.
Table tabulate_several(const Results& results) {
  std::vector<std::map<std::string, double>> times(results.size());
  std::map<std::string, double> largest_share;
  std::vector<double> wholes;
  for (const Result* const result : results) {
    wholes.push_back(analyze::leading_ms(*result));
    for (const Slice& row : slice(*result)) {
      times[wholes.size() - 1][row.name] = row.ms;
      largest_share[row.name] = std::max(largest_share[row.name], row.ms / wholes.back());
    }
  }
  std::vector<std::string> names;
  for (const auto& [name, share] : largest_share) {
    if (share >= least_phase_share) names.push_back(name);
  }
  std::ranges::stable_sort(names, std::greater(),
                           [&](const auto& name) { return largest_share.at(name); });
  names.resize(std::min(names.size(), most_rows));

  const TimeScale common(std::ranges::min(wholes));
  Table table{
      .columns = {{fmt::format("{}, {}", title_of(results.front()->context.phase), common.unit()),
                   Column::Kind::name}}};
  for (const std::string& name : names) table.rows.push_back({.cells = {name}});
  table.rows.push_back({.cells = {"all else"}, .style = TableRow::Style::faint});
  table.rows.push_back(
      {.cells = {"Bound by (share of the roof)"}, .style = TableRow::Style::strong});
  for (size_t column = 0; column < results.size(); ++column) {
    const Result& result = *results[column];
    const TimeScale time = common.with_decimals_for(wholes[column]);
    table.columns.push_back({result.context.run_case.title});
    double rest_ms = wholes[column];
    for (size_t row = 0; row < names.size(); ++row) {
      table.rows[row].cells.push_back(time(times[column][names[row]]));
      rest_ms -= times[column][names[row]];
    }
    table.rows[names.size()].cells.push_back(time(std::max(rest_ms, 0.0)));
    const analyze::Throughput work =
        result.layers.empty() ? analyze::Throughput() : result.layers.front().executed;
    table.rows.back().cells.push_back(
        work.roofline ? fmt::format("{} ({})", name_limit(work), format_percent(work.roofline, 0))
                      : "");
  }
  if (table.rows.back().cells.back().empty()) table.rows.pop_back();
  table.notes = describe_odd_blocks(*results.back());
  return table;
}

Section describe_results_of_phase(const Results& results) {
  constexpr size_t most_columns = 5;
  if (results.size() > 1 && results.size() <= most_columns)
    return {.table = tabulate_several(results)};
  const Result& longest = *std::ranges::max(results, {}, &Result::run_ms);
  Section section{.headline = describe_phase(longest), .table = tabulate_one(longest)};
  if (results.size() > 1) section.headline += fmt::format(", the longest of {}", results.size());
  if (const std::string bound = describe_bound(longest); !bound.empty())
    section.details.push_back(bound);
  return section;
}

Table tabulate_speeds(std::span<const GenerationResults> generations, bool names_backends) {
  Table table{.columns = {{"", Column::Kind::name},
                          {"Back end", Column::Kind::label},
                          {"First token"},
                          {"Prompt tokens/s"},
                          {"Context"},
                          {"A step"},
                          {"New tokens/s"}}};
  const auto time = [](Figure ms) { return ms ? format_time(*ms) : ""; };
  for (const GenerationResults& one : generations) {
    const profile::Context& context = one.phases().front()->context;
    const Result* const reader = one.encode != nullptr ? one.encode : one.prefill;
    std::vector<std::string> cells = {context.run_case.title,
                                      names_backends ? context.backend.name : "",
                                      context.error.empty() ? time(one.first_token_ms()) : "failed",
                                      reader != nullptr ? format_rate(reader->tokens_per_s()) : ""};
    if (one.decode != nullptr && one.decode->run_ms()) {
      const Figure length = one.decode->context.generation.context;
      cells.insert(cells.end(),
                   {length ? fmt::format("{:.0f}", *length) : "", time(one.decode->run_ms()),
                    format_rate(one.decode->tokens_per_s())});
    }
    cells.resize(table.columns.size());
    table.rows.push_back({std::move(cells)});
  }
  table.drop_empty_columns();
  return table;
}

std::string prefix_of(const Result& result) {
  return std::string(trim(
             fmt::format("{} {}", result.context.run_case.title, name_of(result.context.phase)))) +
         ": ";
}

// Each kind of finding is given once for a phase, where it weighs most. So is each kind of warning.
void add_remarks(std::span<const Result> results, Section& section) {
  std::map<std::pair<Phase, int>, std::pair<const Result*, const analyze::Finding*>> heaviest;
  std::set<profile::WarningKind> warned;
  for (const Result& result : results) {
    for (const analyze::Finding& finding : result.findings) {
      auto& [owner, known] = heaviest[{result.context.phase, finding.rule}];
      if (known == nullptr ||
          std::pair(finding.ms, finding.bytes) > std::pair(known->ms, known->bytes))
        std::tie(owner, known) = std::pair(&result, &finding);
    }
    Result brief{.context = result.context};
    std::erase_if(brief.context.warnings,
                  [&](const auto& warning) { return warned.contains(warning.kind); });
    for (const profile::Warning& warning : brief.context.warnings) warned.insert(warning.kind);
    add_problems(brief, prefix_of(result), section.warnings);
  }
  for (const Result& result : results) {
    for (const analyze::Finding& finding : result.findings) {
      if (heaviest.at({result.context.phase, finding.rule}).second != &finding) continue;
      section.findings.push_back(prefix_of(result) + finding.text);
    }
  }
}

std::vector<std::string> describe_method(std::span<const Result> results) {
  std::vector<std::string> details;
  const Result& last = results.back();
  if (last.context.generation.cache == profile::CacheUse::none) {
    details.emplace_back(
        "The model keeps no cache, so each step computes the whole sequence again.");
  }
  if (!last.wall_ms && last.profiled_ms) {
    details.emplace_back(
        "These times include the profiler's own cost, which matters most in decoding.");
  }
  return details;
}

}  // namespace

Headline headline_of(std::span<const GenerationResults> generations) {
  std::vector<double> first_tokens;
  std::vector<double> rates;
  std::vector<double> steps;
  for (const GenerationResults& one : generations) {
    if (const Figure ms = one.first_token_ms()) first_tokens.push_back(*ms);
    if (one.decode == nullptr || !one.decode->run_ms()) continue;
    steps.push_back(*one.decode->run_ms());
    if (const Figure rate = one.decode->tokens_per_s()) rates.push_back(*rate);
  }
  const auto range = [](const std::vector<double>& values, const auto& format) {
    const auto [least, most] = std::ranges::minmax(values);
    return values.size() == 1 ? format(least)
                              : fmt::format("{} to {}", format(least), format(most));
  };
  std::string text;
  if (!first_tokens.empty()) text = "First token after " + range(first_tokens, format_time);
  if (!text.empty() && !steps.empty()) text += ", then ";
  if (!rates.empty()) text += range(rates, format_rate) + " tokens a second";
  if (rates.empty() && !steps.empty()) text += range(steps, format_time) + " a step";
  return {text};
}

std::string describe_phase(const Result& result) {
  const profile::Generation& generation = result.context.generation;
  const bool is_decode = result.context.phase == Phase::decode;
  std::string text =
      fmt::format("{}: {}", title_of(result.context.phase), describe_run_time(result));
  if (is_decode) text += " a step";
  if (is_decode && generation.context)
    text += fmt::format(", at a context of {:.0f} tokens", *generation.context);
  if (!is_decode && generation.tokens) text += " for " + counted(*generation.tokens, "token");
  if (!is_decode && generation.tokens > 1)
    text += fmt::format(", {} a second", format_rate(result.tokens_per_s()));
  std::string remarks = counted(result.runs.value_or(1), is_decode ? "step" : "run");
  if (const Figure ms = notable_profiler_ms(result)) {
    remarks += fmt::format("; profiler's {} taken out", format_time(*ms));
  }
  return Headline{text, remarks}.text();
}

std::string describe_bound(const Result& result) {
  if (result.layers.empty()) return "";
  const analyze::Throughput& work = result.layers.front().executed;
  const Limit limit = analyze::limit_of(work);
  if (limit == Limit::unknown || analyze::do_layers_hide_kernels(result))
    return describe_waiting(result);
  const std::string_view machine = result.is_led_by_device() ? "the GPU" : "this machine";
  const std::string roof = format_percent(work.roofline, 0);
  const std::string done =
      limit == Limit::memory ? fmt::format("it reads {} of weights and cache",
                                           format_bytes(work.streamed_bytes.value_or(0)))
                             : fmt::format("it does {:.0f} GFLOP/s", work.gflops_per_s.value_or(0));
  const std::string_view ceiling = limit == Limit::memory ? "memory" : "arithmetic";
  if (work.roofline >= least_roofline) {
    return fmt::format("Bound by {}: {}, at {} of the speed that {} allows.", ceiling, done, roof,
                       machine);
  }
  return fmt::format(
      "Bound by its kernels and calls: {}, at only {} of the speed that {}'s {} allows.", done,
      roof, machine, ceiling);
}

std::vector<Section> lay_out_generation(std::span<const Result> results) {
  const std::vector<GenerationResults> generations = analyze::list_generations(results);
  const profile::Context& first = results.front().context;
  const bool has_backends = std::ranges::any_of(
      results, [](const Result& one) { return one.relations.baseline.has_value(); });
  Section top{.title = {first.subject, describe_runtime(first)},
              .headline = headline_of(generations).text(),
              .answers = describe_peaks(results),
              .details = describe_method(results)};
  if (first.run_case.batch > 1 && generations.size() == 1) {
    top.title.insert(top.title.begin() + 1, fmt::format("batch of {}", *first.run_case.batch));
  }
  if (generations.size() > 1) top.table = tabulate_speeds(generations, has_backends);
  std::vector<Section> sections = {std::move(top)};
  if (has_backends) return sections;
  for (const Phase phase : {Phase::encode, Phase::prefill, Phase::decode}) {
    Results measured;
    for (const Result& result : results) {
      if (result.context.phase == phase && result.profiled_ms) measured.push_back(&result);
    }
    if (!measured.empty()) sections.push_back(describe_results_of_phase(measured));
  }
  if (analyze::do_layers_hide_kernels(results.back())) {
    sections.back().table.notes.emplace_back(
        "--view kernels lists each phase's kernels, and --view ops its operators.");
  } else if (results.back().has_named_layers()) {
    sections.back().table.notes.emplace_back(
        "--view groups shows what is inside each group, and --view layers each block.");
  }
  add_remarks(results, sections.back());
  return sections;
}

}  // namespace layerprof::report
