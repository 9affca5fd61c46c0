// Any trace in Chrome's format that has no reader of its own.
#include <fmt/format.h>

#include <algorithm>

#include "graph/op_set.h"
#include "import/builders/trace_builder.h"
#include "import/builders/trace_losses.h"
#include "import/builders/unread_parts.h"
#include "import/chrome/dialects.h"
#include "platform/text.h"

namespace layerprof::import {
namespace {

using profile::SiteKind;

// Nothing is known of the writer, so each event is a layer, inside the events around it.
Profiles read_plain_events(Input& input, const ChromeEvents& events) {
  TraceBuilder builder("chrome", "Chrome trace", &input.limits());
  const auto is_on_thread = [&events](const ChromeSlice& slice) {
    return !events.lines[slice.line].is_asynchronous;
  };
  // Asynchronous events are mostly waits, which would take a share of the threads' time.
  const bool has_threads = std::ranges::any_of(events.slices, is_on_thread);
  UnreadParts unread;
  for (const ChromeSlice& slice : events.slices) {
    if (has_threads && !is_on_thread(slice)) {
      unread.add("asynchronous events");
      continue;
    }
    const std::string& name = events.strings[slice.name];
    const ChromeLine& line = events.lines[slice.line];
    // PyTorch's old profiler writes its operators as plain events.
    const SiteKind kind = name.starts_with("aten::") ? SiteKind::op : SiteKind::layer;
    builder.add({slice.start, slice.duration, builder.site(kind, name),
                 builder.track(line.process, has_threads ? line.thread : slice.line)});
  }
  profile::Profile profile = std::move(builder).finish();
  unread.report("event", profile.context);
  return if_any_times(std::move(profile));
}

void report_losses(const ChromeEvents& events, profile::Context& context) {
  // The dialect has warned already of any that it found itself.
  if (events.impossible_times > 0) {
    const bool is_warned = context.count_lost(impossible_times_counter) > 0;
    context.lost[impossible_times_counter] += events.impossible_times;
    if (!is_warned) report_impossible_times(context);
  }
  if (events.unpaired == 0) return;
  context.lost["unfinished_ranges"] = events.unpaired;
  context.warnings.push_back(
      {profile::WarningKind::events_lost,
       fmt::format("The report leaves out {} with only a beginning or only an end. The events "
                   "inside are counted without them.",
                   counted(events.unpaired, "event"))});
}

Profiles read_chrome_trace(Input& input) {
  const ChromeEvents events = read_chrome_events(input);
  std::optional<Profiles> profiles;
  for (const auto read_dialect : {read_tensorflow_timeline, read_xla_trace, read_rocprof_json}) {
    if (!profiles) profiles = read_dialect(input, events);
  }
  if (!profiles) profiles = read_plain_events(input, events);
  for (profile::Profile& profile : *profiles) {
    report_losses(events, profile.context);
    input.events().report_damage(profile.context);
  }
  return std::move(*profiles);
}

// A trace of torch.profiler's may start with thousands of events that any tool could have written.
Confidence recognize_chrome_trace(Input& input) {
  constexpr size_t sample_bytes = 4 << 20;
  static const graph::OpSet pytorch_categories(
      "cpu_op Operator python_function user_annotation kernel Kernel cuda_runtime Runtime Trace");
  if (contains(input.head(), R"("schemaVersion")")) return Confidence::none;
  bool has_timed_event = false;
  const bool has_pytorch_event = input.has_early_event(
      [&](const JsonEvent& event) {
        has_timed_event =
            has_timed_event || (event.phase.size() == 1 && contains("XBbS", event.phase));
        return pytorch_categories.contains(event.category);
      },
      sample_bytes);
  return certain_if(has_timed_event && !has_pytorch_event);
}

}  // namespace

Reader chrome_trace_reader() { return {Form::json, recognize_chrome_trace, read_chrome_trace}; }

}  // namespace layerprof::import
