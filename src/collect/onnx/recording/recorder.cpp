#include "collect/onnx/recording/recorder.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "collect/onnx/recording/event_reader.h"
#include "collect/onnx/recording/executed_graph.h"
#include "platform/memory.h"

namespace layerprof::collect {
namespace {

using measure::Nanoseconds;
using measure::RunPurpose;

constexpr double bytes_of_event = 1300;  // In the runtime.
// A batch is larger than usual only for a model so
// large that opening a session for every few runs would take longer than the runs.
constexpr int64_t usual_batch_events = 200'000;
constexpr int64_t largest_batch_events = import::ort_event_cap * 9 / 10;
constexpr int64_t wanted_batch_runs = 20;
// The first run of a session allocates, and the second lays out its memory for those that follow.
constexpr size_t session_warm_up_runs = 2;

// Unknown if the graph can run a node more than once.
std::optional<int64_t> count_events(const graph::Graph& graph) {
  int64_t events = 2;  // One for the run, and one for the executor.
  for (const graph::Node& node : graph.nodes) {
    if (node.has_body && node.op != "If") return std::nullopt;
    events += node.has_body ? 2 : 1;
  }
  return events;
}

}  // namespace

Recorder::Recorder(const Runtime& runtime, const Model& model, SessionConfig config, Driver driver,
                   profile::Profile& profile)
    : runtime_(runtime),
      model_(model),
      config_(std::move(config)),
      driver_(std::move(driver)),
      profile_(profile),
      reader_(make_event_reader(runtime, profile)) {
  config_.profile_prefix = folder_.path() / "events";
  if (config_.provider.is_native()) steps_.emplace(runtime, profile).watch(config_.provider);
}

void Recorder::save_memory(double event_bytes) {
  most_events_ = std::llround(event_bytes / bytes_of_event);
}

void Recorder::open(const std::filesystem::path& optimised_file, std::optional<Session> ready) {
  // The engine nearly always compiles nodes, so trying to save its graph would waste a load.
  if (!open_optimised(optimised_file, std::move(ready)) && !steps_) {
    SessionConfig config = config_;
    config.is_untimed = most_events_.has_value();
    recording_.executed = open_and_save(runtime_, model_, config, session_);
    if (config.is_untimed) session_.reset();
    release_freed_memory();
  }
  if (!session_) open_session();
  expected_events_ = expected_events();
  if (recording_.executed) counted_events_ = expected_events_;  // That graph gives the exact count.
  try {
    if (config_.provider.uses_cuda()) gpu_.emplace();
  } catch (const Error& error) {
    recording_.device_trace.problem = error.what();
  }
}

bool Recorder::open_optimised(const std::filesystem::path& file, std::optional<Session> ready) {
  if (file.empty()) return false;
  try {
    recording_.executed = read_saved_graph(file);
    optimised_ = ModelSource{.path = file};
    if (ready) {
      session_.emplace(std::move(*ready));
    } else {
      open_session();
    }
    return true;
  } catch (const Error&) {
    optimised_.reset();
    return false;
  }
}

void Recorder::open_session() {
  SessionConfig config = config_;
  if (optimised_) config.fuse = false;
  session_.emplace(runtime_, optimised_ ? *optimised_ : model_.named(), config);
}

std::optional<int64_t> Recorder::expected_events() const {
  // The runtime adds casts and copies to the model's graph, and expands some operators into many.
  constexpr int growth_allowed_for = 4;
  const auto events = count_events(recording_.executed ? *recording_.executed : model_.graph());
  if (!events) return std::nullopt;
  // Before 1.21 the runtime wrote two more events around each node.
  return *events * (runtime_.is_older_than(21) ? 3 : 1) *
         (recording_.executed ? 1 : growth_allowed_for);
}

size_t Recorder::batch_capacity() const {
  const std::optional<int64_t> in_run = counted_events_ ? counted_events_ : expected_events_;
  if (!in_run) return 1;  // A batch of one run tells how many events a run has.
  const int64_t events = std::clamp(wanted_batch_runs * *in_run,
                                    std::min(usual_batch_events, most_events_.value_or(INT64_MAX)),
                                    largest_batch_events);
  return static_cast<size_t>(std::max<int64_t>(events / *in_run, 1));
}

Nanoseconds Recorder::record(RunPurpose purpose) {
  gpu_ ? gpu_->record() : cupti::stop_own_tracing();
  const Nanoseconds time = driver_(*session_, purpose);
  batch_.push_back({purpose, time});
  if (most_events_) release_holes();
  return time;
}

// Events settle between the buffers that some kernels allocate at each call, so that the heap
// cannot reuse those. For a 4-bit model that cost 45 MB a run.
void Recorder::release_holes() {
  const double allowed_growth = static_cast<double>(*most_events_) * bytes_of_event / 4;
  const int64_t now = resident_bytes().value_or(0);
  if (static_cast<double>(now - resident_after_release_) < allowed_growth) return;
  release_freed_memory();
  resident_after_release_ = resident_bytes().value_or(0);
}

Nanoseconds Recorder::run(RunPurpose purpose) {
  if (batch_.size() >= batch_capacity()) {
    end_batch();
    open_session();
    while (batch_.size() < std::min(session_warm_up_runs, batch_capacity() - 1)) {
      record(RunPurpose::warm_up);
    }
  }
  return record(purpose);
}

void Recorder::end_batch(bool keeps_session) {
  cupti::stop_own_tracing();
  const Nanoseconds origin = session_->profile_origin();
  const std::optional<profile::ArenaCounts> arena = session_->arena_counts();
  if (arena && !config_.provider.is_on_device() &&
      (!recording_.arena || arena->most > recording_.arena->most)) {
    recording_.arena = arena;
  }
  const std::filesystem::path file = session_->end_profiling();
  if (!keeps_session) session_.reset();
  release_freed_memory();
  profile::ByteStream stream = profile::ByteStream::open(file);
  import::OrtEvents events = reader_.read(stream);
  std::filesystem::remove(file);

  if (events.runs.size() < batch_.size() && !events.is_truncated) {
    throw Error(
        fmt::format("ONNX Runtime could not write all of its profile to {}; free some "
                    "space there, or set TMPDIR to another place",
                    folder_.path().parent_path().string()));
  }
  const auto runs_begun = static_cast<int64_t>(std::min(events.runs.size() + 1, batch_.size()));
  counted_events_ =
      std::max(counted_events_.value_or(1), events.event_count / std::max<int64_t>(runs_begun, 1));
  if (steps_) steps_->add_steps(events.spans);
  keep_measured_runs(std::move(events), origin);
  batch_.clear();
}

Recording Recorder::finish(std::optional<Session>* session) {
  // The engine would go on timing its steps.
  end_batch(session != nullptr && !steps_ && recording_.executed);
  if (session != nullptr && session_) session->emplace(std::move(*session_));
  session_.reset();
  if (gpu_) recording_.device_trace.profile = std::move(*gpu_).finish();
  if (steps_) {
    recording_.step_results = steps_->results();
    recording_.transfer_steps = steps_->transfer_steps();
    recording_.device_steps = steps_->device_steps();
    if (recording_.device_steps.empty()) recording_.engine_memory = steps_->memory();
  }
  if (!recording_.executed) find_missing_graph();
  return std::move(recording_);
}

void Recorder::find_missing_graph() {
  if (config_.provider.is_cpu()) {
    profile_.context.warnings.push_back(
        {profile::WarningKind::unmapped,
         "ONNX Runtime could not save the graph that it runs, so nodes were matched by name, and "
         "what it fused may be missed. The likely cause is a full temporary folder; TMPDIR chooses "
         "another."});
    return;
  }
  SessionConfig config = config_;
  config.profile_prefix.clear();
  if (steps_ && recording_.step_results.empty()) {  // The engine took nothing.
    recording_.executed = open_and_save(runtime_, model_, config, session_);
    session_.reset();
  }
  if (!recording_.executed) recording_.offered = find_offered_graph(runtime_, model_, config);
}

void Recorder::throw_engine_failure() {
  if (steps_) steps_->check();
}

void Recorder::keep_measured_runs(import::OrtEvents events, Nanoseconds origin) {
  std::ranges::stable_sort(events.spans, {}, &profile::Span::start);
  // A run that reached the runtime's limit has no event of its own.
  // The rest of its time stays unattributed.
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
    recording_.device_trace.run_starts.push_back(origin + run.start);
    for (; span != events.spans.end() && span->start <= run.end(); ++span) {
      if (span->start < run.start) continue;
      profile_.spans.push_back(*span);
      profile_.spans.back().start += start - run.start;
    }
  }
}

}  // namespace layerprof::collect
