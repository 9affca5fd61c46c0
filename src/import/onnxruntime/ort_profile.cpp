// The file that ONNX Runtime writes when a user turns its profiler on.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "graph/graph.h"
#include "import/onnxruntime/ort_events.h"
#include "import/onnxruntime/ort_generation.h"
#include "import/onnxruntime/ort_runs.h"
#include "import/reader.h"
#include "platform/error.h"
#include "platform/text.h"
#include "profile/validate.h"

namespace layerprof::import {
namespace {

using profile::Profile;
using profile::ReadLimits;
using profile::WarningKind;

Profile empty_profile() {
  return {.context = {.source = profile::source_named("ort"), .runtime = {"ONNX Runtime"}}};
}

// Makes a profile of some of a file's runs. Its sites have the shapes of those runs alone.
class RunCopier {
 public:
  RunCopier(const Profile& whole, const OrtEvents& events, const OrtEventReader& reader,
            Input& input)
      : whole_(whole), events_(events), reader_(reader), input_(input) {}

  // A profile's runs may not overlap, so a run that does is moved to after the one before it.
  void add(const OrtRun& run) {
    constexpr profile::Nanoseconds gap = 10'000;
    profile::Run window = run.window;
    if (!copy_.runs.empty()) {
      if (window.start <= copy_.runs.back().end()) window.start = copy_.runs.back().end() + gap;
    }
    refuse_if_impossible(window.start, window.duration);
    copy_.runs.push_back(window);
    const auto copy = [&](profile::Span span, const CallTensors* tensors) {
      span.start += window.start - run.window.start;
      refuse_if_impossible(span.start, span.duration);
      span.site = copy_site(span.site, tensors);
      span.track = copy_track(span.track);
      copy_.spans.push_back(span);
    };
    for (const size_t call : run.calls) copy(events_.spans[call], &events_.tensors[call]);
    for (const size_t kernel : run.kernels) copy(events_.kernels[kernel].span, nullptr);
  }

  Profile finish() && {
    // The analysis adds up every node for every run.
    input_.limits().count(ReadLimits::events, copy_.runs.size() * copy_.sites.size() / 64);
    input_.limits().count(ReadLimits::results);
    return std::move(copy_);
  }

 private:
  void refuse_if_impossible(profile::Nanoseconds start, profile::Nanoseconds duration) const {
    if (profile::is_valid_interval(start, duration)) return;
    throw Error(input_.name() + " has runs that add up to over a century; record it again");
  }

  profile::StringId copy_string(profile::StringId id) {
    input_.limits().count(ReadLimits::name_bytes, whole_.strings[id].size() / 4);
    return copy_.strings.intern(whole_.strings[id]);
  }

  std::vector<profile::TensorInfo> copy_tensors(int32_t list) {
    std::vector<profile::TensorInfo> tensors = reader_.tensors(list);
    for (profile::TensorInfo& tensor : tensors) {
      input_.limits().count(ReadLimits::cells, 2 + tensor.shape.size());
      tensor.type = copy_string(tensor.type);
    }
    return tensors;
  }

  // A kernel has no tensors.
  profile::SiteId copy_site(profile::SiteId id, const CallTensors* call) {
    const auto [entry, is_new] = sites_.try_emplace(id, copy_.sites.size());
    if (is_new) {
      input_.limits().count(ReadLimits::rows, 2);
      const profile::Site& site = whole_.sites[id];
      copy_.add_site({.kind = site.kind,
                      .name = copy_string(site.name),
                      .op = copy_string(site.op),
                      .provider = copy_string(site.provider)});
    }
    if (call == nullptr) return entry->second;
    profile::Site& copy = copy_.sites[entry->second];
    if (is_new) {
      copy.inputs = copy_tensors(call->inputs);
      copy.outputs = copy_tensors(call->outputs);
    } else {
      keep_common_sizes(copy.inputs, reader_.tensors(call->inputs));
      keep_common_sizes(copy.outputs, reader_.tensors(call->outputs));
    }
    return entry->second;
  }

  profile::TrackId copy_track(profile::TrackId id) {
    const auto [entry, is_new] = tracks_.try_emplace(id, copy_.tracks.size());
    if (is_new) copy_.tracks.push_back(whole_.tracks[id]);
    return entry->second;
  }

  const Profile& whole_;
  const OrtEvents& events_;
  const OrtEventReader& reader_;
  Input& input_;
  Profile copy_ = empty_profile();
  std::map<profile::SiteId, profile::SiteId> sites_;
  std::map<profile::TrackId, profile::TrackId> tracks_;
};

// The file does not name the inputs.
profile::Case case_of(const RunGroup& group, std::set<std::string>& used_titles) {
  constexpr size_t most_in_title = 3;
  profile::Case run_case;
  std::vector<std::string> shapes;
  for (const profile::Shape& shape : group.input_shapes) {
    const size_t number = run_case.inputs.size() + 1;
    run_case.inputs.push_back({number == 1 ? "input" : fmt::format("input_{}", number), shape});
    if (number <= most_in_title) shapes.push_back(graph::format_shape(shape));
  }
  run_case.title = shapes.empty() ? "other shapes" : fmt::format("{}", fmt::join(shapes, ", "));
  if (used_titles.contains(run_case.title)) {
    run_case.title += fmt::format(" #{}", used_titles.size() + 1);
  }
  used_titles.insert(run_case.title);
  return run_case;
}

void describe_phase(const RunGroup& group, const std::vector<RunGroup>& groups, bool drops_cold_run,
                    profile::Context& context) {
  context.phase = group.phase;
  context.run_case.batch = group.batch;
  context.generation = group.generation;
  std::vector<int64_t>& contexts = context.generation.run_contexts;
  if (drops_cold_run) contexts.erase(contexts.begin());
  context.generation.context =
      std::accumulate(contexts.begin(), contexts.end(), 0.0) / static_cast<double>(contexts.size());
  if (groups.size() < 2 || (groups.size() == 2 && groups[0].phase != groups[1].phase)) return;
  const std::optional<int64_t> prompt = group.generation.prompt;
  context.run_case.title = prompt ? fmt::format("prompt={}", *prompt) : "all prompts";
  if (std::ranges::count(groups, group.batch, &RunGroup::batch) < std::ssize(groups)) {
    context.run_case.title += fmt::format(",batch={}", group.batch.value_or(0));
  }
}

Profiles split_into_groups(const Profile& whole, const OrtEvents& events, const OrtRuns& found,
                           const OrtEventReader& reader, Input& input) {
  std::vector<RunGroup> groups = group_by_phases(found.runs, events, reader, whole);
  if (groups.empty() || groups.size() > most_run_groups)
    groups = group_by_shapes(found.runs, events, reader);
  std::set<std::string> used_titles;
  Profiles profiles;
  for (const RunGroup& group : groups) {
    // The file's first run also sets the session up.
    const bool has_cold_run = group.runs.front() == &found.runs.front();
    const bool drops_cold_run = has_cold_run && group.runs.size() > 1;
    RunCopier copier(whole, events, reader, input);
    for (const OrtRun* run : std::span(group.runs).subspan(drops_cold_run ? 1 : 0))
      copier.add(*run);
    profile::Context& context = profiles.emplace_back(std::move(copier).finish()).context;
    if (drops_cold_run) context.timing.first_run_time = group.runs.front()->window.duration;
    if (group.phase != profile::Phase::whole)
      describe_phase(group, groups, drops_cold_run, context);
    if (groups.size() == 1) break;
    if (group.phase == profile::Phase::whole) context.run_case = case_of(group, used_titles);
    if (has_cold_run && !drops_cold_run) {
      context.warnings.push_back({WarningKind::noisy,
                                  "The only run of these shapes is the session's first, which is "
                                  "slower than later ones. Run it again while recording."});
    }
    if (group.is_mixed) {
      context.warnings.push_back(
          {WarningKind::shapes_vary,
           fmt::format("The file has over {} sets of input shapes. This result is the mean of {} "
                       "of all the later ones.",
                       most_run_groups, counted(std::ssize(group.runs), "run"))});
    }
  }
  return profiles;
}

void report_losses(const OrtEvents& events, const OrtRuns& found, profile::Context& context) {
  std::vector<std::string> causes;
  if (events.is_truncated) {
    causes.emplace_back("ONNX Runtime stopped recording at its limit of events.");
    if (events.dropped_events > 0) context.lost["dropped_events"] = events.dropped_events;
  }
  if (found.runs.empty()) {
    causes.emplace_back(
        "The recording holds no whole run, so these are only the nodes that ran before it ended.");
  } else if (found.calls_outside_runs > 0) {
    context.lost["nodes_outside_runs"] = found.calls_outside_runs;
    causes.push_back(fmt::format(
        "The report leaves out {} that no finished run can be found for. The recording stopped "
        "inside a run, a run failed, or concurrent runs shared their threads.",
        counted(found.calls_outside_runs, "node event")));
  } else if (events.is_truncated) {
    causes.emplace_back("Only the runs that it finished are counted.");
  }
  if (!found.runs.empty() && found.kernels_outside_runs > 0) {
    context.lost["kernels_outside_runs"] = found.kernels_outside_runs;
    causes.push_back(fmt::format("The report leaves out {} that no finished run launched.",
                                 counted(found.kernels_outside_runs, "kernel")));
  }
  if (!causes.empty()) {
    context.warnings.push_back(
        {WarningKind::events_lost, fmt::format("{}", fmt::join(causes, " "))});
  }
  events.unread.report("event", context);
}

// These providers only queue a node's work, and return before the GPU has done it.
void warn_of_queued_work(Profile& profile) {
  for (const std::string_view name : {"CUDA", "ROCM", "Dml", "WebGpu"}) {
    const auto has_provider = [&](const profile::Site& site) {
      return profile.strings[site.provider].starts_with(name);
    };
    if (std::ranges::none_of(profile.sites, has_provider)) continue;
    profile.context.warnings.push_back(
        {WarningKind::host_times_only,
         fmt::format("A {} node's time is that of queuing its work, not of the GPU doing it.",
                     name)});
  }
}

Confidence recognize_ort_profile(Input& input) {
  return certain_if(input.has_early_event([](const JsonEvent& event) {
    return event.category == "Session" || event.category == "Node";
  }));
}

Profiles read_ort_profile(Input& input) {
  Profile whole = empty_profile();
  OrtEventReader reader(whole);
  reader.keep_kernels();
  OrtEvents events = reader.read(input.events());
  if (events.spans.empty()) return {};
  const OrtRuns found = find_runs(events, whole.tracks);
  Profiles profiles;
  if (found.runs.empty()) {
    whole.spans = std::move(events.spans);
    for (const OrtKernel& kernel : events.kernels) whole.spans.push_back(kernel.span);
    profiles.push_back(std::move(whole));
  } else {
    profiles = split_into_groups(whole, events, found, reader, input);
  }
  // What the file lost is counted once, and so with its first result.
  report_losses(events, found, profiles.front().context);
  if (events.kernels.empty()) {
    for (Profile& profile : profiles) warn_of_queued_work(profile);
  }
  input.events().report_damage(profiles.front().context);
  return profiles;
}

}  // namespace

Reader ort_profile_reader() { return {Form::json, recognize_ort_profile, read_ort_profile}; }

}  // namespace layerprof::import
