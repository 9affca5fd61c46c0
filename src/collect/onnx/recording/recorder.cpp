#include "collect/onnx/recording/recorder.h"

#include <fmt/format.h>

#include <algorithm>

#include "platform/text.h"

namespace layerprof::collect {
namespace {

using measure::Nanoseconds;
using measure::RunPurpose;

// An event takes about 1.3 kB in the runtime. Batches grow towards the cap only for models so large
// that starting a session for every few runs would take longer than the runs.
constexpr int64_t usual_batch_events = 200'000;
constexpr int64_t largest_batch_events = import::ort_event_cap * 9 / 10;
constexpr int64_t wanted_batch_runs = 20;
// The first run of a session allocates, and the second lays out its memory for those that follow.
constexpr size_t session_warm_up_runs = 2;

// Unknown if the graph can run a node more than once.
std::optional<int64_t> count_events(const graph::Graph& executed) {
  int64_t events = 2;  // One for the run, and one for the executor.
  for (const graph::Node& node : executed.nodes) {
    if (node.has_body && node.op != "If") return std::nullopt;
    events += node.has_body ? 2 : 1;
  }
  return events;
}

}  // namespace

Recorder::Recorder(const Runtime& runtime, const Model& model, SessionConfig config,
                   const Feeds& feeds, profile::Profile& profile)
    : runtime_(runtime),
      model_(model),
      config_(std::move(config)),
      feeds_(feeds),
      profile_(profile),
      reader_(profile) {
  config_.profile_prefix = folder_.path() / "events";
  if (config_.provider.is_native()) steps_.emplace(runtime, profile).watch(config_.provider);
  open_first_session();
  try {
    if (config_.provider.uses_cuda()) gpu_.emplace();
  } catch (const Error& error) {
    device_trace_.problem = error.what();
  }
  // Before 1.21 the runtime wrote two more events around each node.
  const int events_per_node = number_after(runtime.version(), "1.").value_or(0) < 21 ? 3 : 1;
  if (const auto events = executed_graph_ ? count_events(*executed_graph_) : std::nullopt) {
    events_per_run_ = *events * events_per_node;
  } else {
    record(RunPurpose::warm_up);  // A batch of one run tells how many events a run has.
    finish();
  }
}

void Recorder::open_first_session() {
  executed_graph_ = open_and_save(config_);
  if (executed_graph_) return;
  if (config_.provider.is_cpu()) {
    profile_.context.warnings.push_back(
        {profile::WarningKind::unmapped,
         "ONNX Runtime could not save the graph that it runs, so nodes were matched by name, and "
         "what it fused may be missed. The likely cause is a full temporary folder; TMPDIR chooses "
         "another."});
  } else {
    SessionConfig plain = config_;
    plain.provider = {};
    plain.profile_prefix.clear();
    plain.basic_only = plain.basic_only || plain.fuse;
    offered_graph_ = open_and_save(plain);
    // The runtime alone may be unable to load what the engine runs, such as a DeformConv.
    if (!offered_graph_ && config_.provider.is_native()) offered_graph_ = model_.graph();
  }
  session_.emplace(runtime_, model_.named(), config_);
}

std::optional<graph::Graph> Recorder::open_and_save(SessionConfig saving) {
  const TemporaryPath folder = TemporaryPath::folder();
  saving.optimized_model_path = folder.path() / "executed.onnx";
  // Weights in a file of their own are not parsed again, and cannot push the graph past 2 GB. But
  // those that are external already would be copied there, where otherwise they are referred to.
  const bool has_external_data = model_.external_data_bytes() > 0;
  for (const bool sets_weights_apart : {!has_external_data, has_external_data}) {
    saving.options["session.optimized_model_external_initializers_file_name"] =
        sets_weights_apart ? "weights.bin" : "";
    try {
      session_.emplace(runtime_, model_.named(), saving);
      return read_saved_graph(saving.optimized_model_path);
    } catch (const Error& error) {
      session_.reset();
      if (contains(error.what(), "compiled nodes")) break;  // No way of saving them would work.
    }
  }
  return std::nullopt;
}

size_t Recorder::batch_capacity() const {
  const int64_t events =
      std::clamp(wanted_batch_runs * *events_per_run_, usual_batch_events, largest_batch_events);
  return static_cast<size_t>(std::max<int64_t>(events / *events_per_run_, 1));
}

Nanoseconds Recorder::record(RunPurpose purpose) {
  gpu_ ? gpu_->record() : cupti::stop_own_tracing();
  const Nanoseconds time = measure::time_call(measure::steady_now, [&] { session_->run(feeds_); });
  batch_.push_back({purpose, time});
  return time;
}

Nanoseconds Recorder::run(RunPurpose purpose) {
  if (session_ && batch_.size() >= batch_capacity()) finish();
  if (!session_) {
    session_.emplace(runtime_, model_.named(), config_);
    while (batch_.size() < std::min(session_warm_up_runs, batch_capacity() - 1)) {
      record(RunPurpose::warm_up);
    }
  }
  return record(purpose);
}

void Recorder::finish() {
  if (!session_) return;
  cupti::stop_own_tracing();
  const Nanoseconds origin = session_->profile_origin();
  const std::filesystem::path file = session_->end_profiling();
  session_.reset();
  profile::ByteStream stream = profile::ByteStream::open(file);
  import::OrtEvents events = reader_.read(stream);
  std::filesystem::remove(file);

  if (events.runs.size() < batch_.size() && events.event_count < import::ort_event_cap) {
    throw Error(
        fmt::format("ONNX Runtime could not write all of its profile to {}; free some "
                    "space there, or set TMPDIR to another place",
                    folder_.path().parent_path().string()));
  }
  const auto runs_begun = static_cast<int64_t>(std::min(events.runs.size() + 1, batch_.size()));
  events_per_run_ =
      std::max(events_per_run_.value_or(1), events.event_count / std::max<int64_t>(runs_begun, 1));
  if (steps_) steps_->add_steps(events.spans);
  keep_measured_runs(std::move(events), origin);
  batch_.clear();
}

DeviceTrace Recorder::take_device_trace() {
  if (gpu_) device_trace_.profile = std::move(*gpu_).finish();
  return std::move(device_trace_);
}

void Recorder::keep_measured_runs(import::OrtEvents events, Nanoseconds origin) {
  std::ranges::stable_sort(events.spans, {}, &profile::Span::start);
  // A run that met the cap has no event of its own. The rest of its time stays unattributed.
  const size_t whole_runs = events.runs.size();
  if (whole_runs < batch_.size()) {
    const Nanoseconds previous_end = events.runs.empty() ? 0 : events.runs.back().end();
    const auto first =
        std::ranges::lower_bound(events.spans, previous_end, {}, &profile::Span::start);
    if (first != events.spans.end()) events.runs.push_back({first->start, batch_[whole_runs].time});
  }

  auto span = events.spans.begin();
  for (size_t index = 0; index < batch_.size(); ++index) {
    if (batch_[index].purpose != RunPurpose::measure) continue;
    if (index >= whole_runs) ++profile_.context.lost[profile::runs_over_event_cap_counter];
    if (index >= events.runs.size()) continue;
    // Each session has a clock of its own, so the runs are laid end to end, a little apart.
    const profile::Run& run = events.runs[index];
    constexpr Nanoseconds gap = 10'000;
    const Nanoseconds start = profile_.runs.empty() ? 0 : profile_.runs.back().end() + gap;
    profile_.runs.push_back({start, run.duration});
    device_trace_.run_starts.push_back(origin + run.start);
    for (; span != events.spans.end() && span->start <= run.end(); ++span) {
      if (span->start < run.start) continue;
      profile_.spans.push_back(*span);
      profile_.spans.back().start += start - run.start;
    }
  }
}

}  // namespace layerprof::collect
