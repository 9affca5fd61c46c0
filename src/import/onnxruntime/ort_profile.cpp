// The file that ONNX Runtime writes when a user turns its profiler on.
#include <algorithm>
#include <span>

#include "import/onnxruntime/ort_events.h"
#include "import/reader.h"
#include "profile/validate.h"

namespace layerprof::import {
namespace {

Confidence recognize(Input& input) {
  return certain_if(input.has_early_event([](const JsonEvent& event) {
    return event.category == "Session" || event.category == "Node";
  }));
}

Profiles read(Input& input) {
  JsonEventReader& events = input.events();
  profile::Profile profile{
      .context = {.source = profile::source_named("ort"), .runtime = {"ONNX Runtime"}}};
  OrtEvents found = OrtEventReader(profile).read(events);
  profile.spans = std::move(found.spans);
  std::ranges::sort(found.runs, {}, &profile::Run::start);
  if (found.runs.size() > 1) {
    profile.context.timing.first_run_time = found.runs.front().duration;
  }
  // Runs made side by side on several threads cannot be told apart, so they count as one.
  for (const profile::Run& run : std::span(found.runs).subspan(found.runs.size() > 1 ? 1 : 0)) {
    if (profile.runs.empty() || run.start >= profile.runs.back().end()) {
      profile.runs.push_back(run);
    } else {
      profile::Run& last = profile.runs.back();
      last.duration = std::max(last.duration, profile::duration_between(last.start, run.end()));
      ++profile.context.lost["runs_merged_for_overlapping"];
    }
  }
  if (found.event_count >= ort_event_cap) {
    profile.context.warnings.push_back(
        {profile::WarningKind::events_lost,
         "ONNX Runtime stopped recording at its limit of a million events. Only the runs "
         "that it finished are counted."});
  }
  if (std::ranges::any_of(profile.sites, [&](const profile::Site& site) {
        return profile.strings[site.provider].starts_with("CUDA");
      })) {
    profile.context.warnings.push_back(
        {profile::WarningKind::host_times_only,
         "A CUDA node's time is that of queuing its work, not of the GPU doing it."});
  }
  events.report_damage(profile.context);
  return if_any_times(std::move(profile));
}

}  // namespace

Reader ort_profile_reader() { return {Form::json, recognize, read}; }

}  // namespace layerprof::import
