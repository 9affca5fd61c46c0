#include "collect/onnx/plugin/step_recorder.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "engine/element_types.h"
#include "engine/problem.h"
#include "graph/graph.h"

namespace layerprof::collect {
namespace {

std::optional<profile::LayerRole> layer_role_of(ort_plugin::StepRole role) {
  switch (role) {
    case ort_plugin::StepRole::copy_in:
      return profile::LayerRole::copy_in;
    case ort_plugin::StepRole::copy_out:
      return profile::LayerRole::copy_out;
    case ort_plugin::StepRole::launch:
      return profile::LayerRole::launch;
    case ort_plugin::StepRole::compute:
      break;
  }
  return std::nullopt;
}

std::optional<profile::StepPrecision> describe_precision(const ort_plugin::StepRecord& step,
                                                         profile::StringPool& strings) {
  if (step.place != ort_plugin::StepPlace::host || step.role != ort_plugin::StepRole::compute) {
    return std::nullopt;
  }
  const bool is_bytes =
      engine::traits_of(static_cast<graph::ElementType>(step.input.type)).is_quantised();
  return {{.name = strings.intern(is_bytes ? "int8" : engine::precision_of(step.arithmetic)),
           .multiplied_bits = is_bytes ? 8 : engine::multiplied_bits(step.arithmetic),
           .layer_key = strings.intern(step.layer_key)}};
}

}  // namespace

StepRecorder::StepRecorder(const Runtime& runtime, profile::Profile& profile)
    : profile_(profile),
      sink_(runtime, {}, [this](const ort_plugin::GroupRun& run) { record(run); }) {}

// This counts towards the group's own time, so it does little after the first run.
void StepRecorder::record(const ort_plugin::GroupRun& run) {
  const std::scoped_lock lock(mutex_);
  auto entry = groups_.find(std::string_view(run.name));
  if (entry == groups_.end()) entry = groups_.try_emplace(run.name).first;
  Group& group = entry->second;

  std::vector<profile::Span>& spans = group.runs.emplace_back(run.step_count);
  for (size_t index = 0; index < run.step_count; ++index) {
    const ort_plugin::StepRecord& step = run.steps[index];
    spans[index] = {.start = step.start_ns - run.steps[0].start_ns,
                    .duration = step.end_ns - step.start_ns,
                    .site = static_cast<profile::SiteId>(index)};
    if (index < group.steps.size()) continue;

    profile::StringPool& strings = profile_.strings;
    const auto tensor = [&](const ort_plugin::ShapeRecord& shape) {
      const auto type = static_cast<graph::ElementType>(shape.type);
      return profile::TensorInfo{
          strings.intern(type == graph::ElementType::float32 ? "float" : graph::type_name(type)),
          {shape.sizes, shape.sizes + shape.rank}};
    };
    std::string name;
    std::vector<std::string> results;
    for (const int32_t source : std::span(step.sources, step.source_count)) {
      const ort_plugin::NodeRecord& node = run.nodes[source];
      // A QLinearConv, for one, runs as a Conv.
      if (name.empty() && std::string_view(node.op).ends_with(step.op)) name = node.name;
      results.emplace_back(node.output);
    }
    // The step is a pattern that none of its nodes is named after.
    if (name.empty() && step.source_count > 0)
      name = run.nodes[step.sources[step.source_count - 1]].name;
    if (name.empty()) name = fmt::format("{}_{}", step.op, ++unnamed_steps_);
    group.steps.push_back(
        {{.name = strings.intern(name),
          .op = strings.intern(step.op),
          .provider = strings.intern(ort_plugin::provider_name),
          .kernel = strings.intern(step.kernel),
          .inputs = {tensor(step.input)},
          .outputs = {tensor(step.output)},
          .problem = strings.intern(step.problem != nullptr ? engine::key_of(*step.problem) : ""),
          .skips_arithmetic = step.skips_arithmetic,
          .precision = describe_precision(step, strings)},
         std::move(results),
         step.place,
         step.role,
         step.memory});
  }
}

profile::SiteId StepRecorder::site_of(Step& step) {
  if (!step.id) {
    step.id = profile_.add_site(step.site);
    results_[*step.id] = step.results;
    if (const auto role = layer_role_of(step.role)) transfer_steps_[*step.id] = *role;
    if (step.place != ort_plugin::StepPlace::host) {
      const bool copies = step.place == ort_plugin::StepPlace::device_copy;
      device_steps_[*step.id] = copies ? profile::SiteKind::memcpy : profile::SiteKind::kernel;
    }
  }
  return *step.id;
}

void StepRecorder::note_memory(profile::SiteId site, Group& group) {
  for (Step& step : group.steps) {
    const engine::StepMemory& held = step.memory;
    if (step.place != ort_plugin::StepPlace::host || layer_role_of(step.role)) return;
    memory_[site_of(step)] = {site, held.output_bytes, site_of(group.steps.at(held.last_reader)),
                              held.packed_weight_bytes, held.workspace_bytes};
  }
}

// The two sides have different clocks, so a group's steps are placed from the start of its span.
void StepRecorder::add_steps(std::vector<profile::Span>& spans) {
  sink_.check();
  std::ranges::stable_sort(spans, {}, &profile::Span::start);
  std::vector<profile::Span> steps;
  for (const profile::Span& parent : spans) {
    const auto group = groups_.find(profile_.strings[profile_.sites[parent.site].name]);
    if (group == groups_.end()) continue;
    const bool is_new = results_.try_emplace(parent.site).second;
    if (is_new) {
      profile::Site& site = profile_.sites[parent.site];
      site.op = profile_.strings.intern("Group");  // The runtime's name for it is a hash.
      site.outputs.clear();                        // Its steps move the data.
    }
    if (group->second.runs.empty()) {
      ++profile_.context.lost["groups_without_steps"];
      continue;
    }
    for (const profile::Span& step : group->second.runs.front()) {
      // The runtime rounds down to microseconds, and the steps must stay strictly inside.
      const profile::Nanoseconds room = std::max<profile::Nanoseconds>(parent.duration - 1, 0);
      const profile::Nanoseconds start = std::min(step.start, room);
      steps.push_back({.start = parent.start + start,
                       .duration = std::min(step.end(), room) - start,
                       .site = site_of(group->second.steps[step.site]),
                       .track = parent.track});
    }
    group->second.runs.pop_front();
    if (is_new) note_memory(parent.site, group->second);
  }
  spans.insert(spans.end(), steps.begin(), steps.end());
  for (auto& [name, group] : groups_) group.runs.clear();
}

}  // namespace layerprof::collect
