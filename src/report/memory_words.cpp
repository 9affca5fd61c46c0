#include "report/memory_words.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "analyze/steps/training_steps.h"
#include "platform/text.h"
#include "report/figures.h"
#include "report/memory_view.h"
#include "report/views.h"

namespace layerprof::report {
namespace {

using analyze::Figure;
using analyze::MemoryUse;
using analyze::Result;
using analyze::StepRow;

// "the backward pass of layer1.0.conv1"
std::string describe_stage(const Result& result, const std::optional<std::string>& layer) {
  if (!layer) return "";
  std::string name = layer->empty() ? root_name(result) : *layer;
  const auto row = std::ranges::find(result.layers, *layer, &analyze::LayerRow::path);
  if (row != result.layers.end() && !contains(name, row->type))
    name += fmt::format(" ({})", row->type);
  const bool is_backward = result.memory->stage.is_backward && layer == result.memory->stage.layer;
  return is_backward ? "the backward pass of " + name : name;
}

std::string list_holders(const Result& result) {
  constexpr size_t most_holders = 3;
  const Holders holders = find_holders(result);
  std::vector<std::string> parts;
  for (const analyze::Portion& portion : holders.portions) {
    if (parts.size() == most_holders || holders.tree.rows.size() == 1) break;
    parts.push_back(
        fmt::format("{} ({})", name_of(holders.tree, portion), format_bytes(portion.ms)));
  }
  return parts.empty() ? "" : fmt::format(" The largest holders are {}.", fmt::join(parts, ", "));
}

std::string describe_failure(const Result& result) {
  const MemoryUse& memory = *result.memory;
  const std::string asker = describe_stage(result, memory.failure->layer);
  const std::string request =
      memory.failure->bytes ? format_bytes(static_cast<double>(*memory.failure->bytes)) : "more";
  const analyze::Figure most_freed =
      result.findings.empty() ? std::nullopt : result.findings[0].bytes;
  const std::string remedy = most_freed
                                 ? fmt::format(" The first of the findings below would free {}.",
                                               format_bytes(*most_freed))
                                 : "";
  return fmt::format("Out of memory: {} asked for {} while {} was held ({}).{}{}",
                     asker.empty() ? "code outside the model" : asker, request,
                     format_bytes(memory.peak_bytes), list_kinds(memory), list_holders(result),
                     remedy);
}

std::string heading_of(const MemoryUse& memory) {
  std::string heading = memory.device ? "Peak memory on the GPU" : "Peak memory";
  return memory.lacks_earlier_tensors ? heading + ", of what was allocated while recording"
                                      : heading;
}

// What sets a result apart from the others.
std::string name_among(const Result& result, std::span<const Result> results) {
  const profile::Context& context = result.context;
  const bool has_backends = std::ranges::any_of(results, [&context](const Result& other) {
    return other.context.contender_name() != context.contender_name();
  });
  std::vector<std::string_view> parts = {
      context.run_case.title, name_of(context.phase),
      has_backends ? std::string_view(context.contender_name()) : ""};
  std::erase(parts, "");
  return fmt::format("{}", fmt::join(parts, " "));
}

// Two digits are as many as a forecast deserves.
std::string format_size(double size) {
  const double unit = std::pow(10, std::max(std::floor(std::log10(size)) - 1, 0.0));
  return fmt::format("{:.0f}", std::floor(size / unit) * unit);
}

std::string describe_forecast(const Result& result) {
  const analyze::Forecast& forecast = *result.memory->forecast;
  const bool is_decode = result.context.phase == profile::Phase::decode;
  const std::string_view size =
      !forecast.is_of_length ? "batch" : (is_decode ? "context" : "length");
  std::vector<std::string> points;
  for (size_t index = 0; index < forecast.expected.size(); index += 2) {
    points.push_back(fmt::format("{} at {:.0f}", format_bytes(forecast.expected[index].peak_bytes),
                                 forecast.expected[index].size));
  }
  const std::string_view phase = name_of(result.context.phase);
  std::string text = fmt::format(
      "Forecast{}{}: {} more for each {}{}. By {}: {}.", phase.empty() ? "" : " for ", phase,
      format_bytes(forecast.bytes_each), forecast.is_of_length ? "token" : "item",
      forecast.grows_with_square ? ", and rising" : "", size, fmt::join(points, ", "));
  if (forecast.largest_size) {
    text += fmt::format(" The largest {} that fits in {} is about {}.", size,
                        format_bytes(static_cast<double>(*result.context.memory.capacity_bytes)),
                        format_size(*forecast.largest_size));
  }
  if (forecast.is_of_length && !is_decode && forecast.measured.size() == 2) {
    text += " Two lengths cannot show growth with the square, so measure a third.";
  }
  return text;
}

}  // namespace

std::string list_kinds(const MemoryUse& memory) {
  constexpr double least_share = 0.001;
  std::vector<std::pair<double, std::string_view>> kinds;
  for (size_t kind = 0; kind < memory.kinds.size(); ++kind) {
    if (memory.kinds[kind] > least_share * memory.peak_bytes) {
      kinds.emplace_back(*memory.kinds[kind], profile::memory_kind_names[kind]);
    }
  }
  std::ranges::stable_sort(kinds, std::greater(), [](const auto& kind) { return kind.first; });
  std::vector<std::string> parts;
  parts.reserve(kinds.size());
  for (const auto& [bytes, name] : kinds)
    parts.push_back(fmt::format("{} {}", name, format_bytes(bytes)));
  return fmt::format("{}", fmt::join(parts, ", "));
}

std::vector<std::string> describe_peaks(std::span<const Result> results) {
  constexpr size_t most_listed = 4;
  std::vector<const Result*> known;
  for (const Result& result : results) {
    if (result.memory) known.push_back(&result);
  }
  if (known.empty()) return {};
  const auto peak_of = [](const Result* result) { return result->memory->peak_bytes; };
  const Result& highest = *std::ranges::max(known, {}, peak_of);
  const MemoryUse& memory = *highest.memory;
  std::vector<std::string> lines;
  if (memory.failure) {
    lines.push_back(describe_failure(highest));
  } else if (known.size() == 1) {
    lines.push_back(fmt::format("{}: {} ({})", heading_of(memory), format_bytes(memory.peak_bytes),
                                list_kinds(memory)));
  } else {
    std::vector<std::string> parts;
    for (const Result* const result : known) {
      const bool is_largest_case = result->context.run_case.title == highest.context.run_case.title;
      if (known.size() > most_listed && !is_largest_case) continue;
      parts.push_back(
          fmt::format("{} {}", name_among(*result, results), format_bytes(peak_of(result))));
      if (result == &highest) parts.back() += fmt::format(" ({})", list_kinds(memory));
    }
    lines.push_back(fmt::format("{}: {}", heading_of(memory), fmt::join(parts, "; ")));
  }
  for (const Result* const result : known) {
    if (!result->memory->forecast) continue;
    const bool names_backend = result->context.interleaving.has_value();
    lines.push_back((names_backend ? result->context.contender_name() + ": " : "") +
                    describe_forecast(*result));
  }
  return lines;
}

std::vector<std::string> explain_peak(const Result& result) {
  const MemoryUse& memory = *result.memory;
  std::vector<std::string> sentences;
  const std::string stage = describe_stage(result, memory.stage.layer);
  if (!memory.failure && memory.at_ms) {
    sentences.push_back(fmt::format("The peak comes {} into {}{}.", format_time(*memory.at_ms),
                                    result.runs > 1 || result.wall_ms ? "a run" : "the recording",
                                    stage.empty() ? "" : ", in " + stage));
  }
  if (memory.spare_bytes) {
    sentences.push_back(fmt::format("The allocator holds {} more, for later requests.",
                                    format_bytes(*memory.spare_bytes)));
  }
  if (memory.lacks_earlier_tensors) {
    sentences.emplace_back(
        "This file does not have the tensors that are older than the recording, such as the "
        "weights. layerprof's own Profile block counts them.");
  }
  return sentences;
}

std::string describe_missing_memory(const Result& result) {
  const profile::Source& source = result.context.source;
  std::string_view remedy;
  if (source.is_python_package) {
    remedy = " Record it with profile_memory=True or --memory, and without ops=False or --no-ops.";
  } else if (source.records == profile::Recording::torch_calls) {
    remedy = " Record it with profile_memory=True.";
  } else if (source.records == profile::Recording::onnx_nodes && result.layers.empty()) {
    remedy = " Give --model, and it is worked out from the graph.";
  }
  return fmt::format("This profile knows nothing of memory.{}", remedy);
}

std::string describe_steps(const Result& result) {
  const std::optional<StepRow> step = analyze::mean_warm_step(result.steps);
  if (!step) return "";
  constexpr std::pair<std::string_view, Figure StepRow::*> names[] = {
      {"data loading", &StepRow::data_ms},   {"forward", &StepRow::forward_ms},
      {"backward", &StepRow::backward_ms},   {"communication", &StepRow::communication_ms},
      {"optimizer", &StepRow::optimizer_ms}, {"other", &StepRow::other_ms}};
  std::vector<std::string> parts;
  for (const auto& [name, part] : names) {
    const double ms = ((*step).*part).value_or(0);
    if (ms < (part == &StepRow::other_ms ? 0.005 * *step->total_ms : 1e-9)) continue;
    parts.push_back(
        fmt::format("{} {} ({})", name, format_time(ms), format_percent(ms / *step->total_ms, 0)));
  }
  const int64_t warm = std::ranges::count_if(result.steps, &StepRow::is_warm);
  const int64_t cold = std::ssize(result.steps) - warm;
  std::string remarks = warm > 1 && !result.wall_ms ? fmt::format("mean of {}", warm) : "";
  if (cold > 0) {
    remarks +=
        fmt::format("{}{} left out", remarks.empty() ? "" : "; ", counted(cold, "cold step"));
  }
  if (result.is_led_by_device()) remarks += remarks.empty() ? "on the GPU" : "; on the GPU";
  const std::string_view which = result.wall_ms
                                     ? "A profiled step"
                                     : (result.steps.size() == 1 ? "The one step" : "A warm step");
  return fmt::format("{} takes {}{}: {}", which, format_time(*step->total_ms),
                     remarks.empty() ? "" : fmt::format(" ({})", remarks), fmt::join(parts, ", "));
}

}  // namespace layerprof::report
