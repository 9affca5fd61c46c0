#include "app/onnx_backends.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>

#include "analyze/mapping/attach_model.h"
#include "analyze/timeline/profiler_cost.h"
#include "app/ceilings_cache.h"
#include "measure/reference_loop.h"

namespace layerprof::app {
namespace {

using collect::Recording;
using profile::Profile;

void add_device_times(const collect::DeviceTrace& trace, Profile& profile) {
  std::string reason = trace.problem;
  if (trace.profile) {
    if (collect::join_device_trace(trace, profile)) return;
    reason = "CUPTI saw no work on a GPU during the runs";
  }
  profile.context.warnings.push_back(
      {profile::WarningKind::host_times_only,
       fmt::format(
           "A node's time is that of queuing its work, not of the device doing it. The time "
           "of a whole run is right.{}",
           reason.empty() ? "" : fmt::format(" The cause: {}.", reason))});
}

void add_engine_gpu_work(const Recording& recording, const Backend& backend, Profile& profile) {
  collect::add_device_work(recording.device_steps, backend.gpu_index, profile);
  if (!recording.device_steps.empty()) return;
  profile.context.warnings.push_back(
      {profile::WarningKind::gpu_unused,
       "Nothing ran on the GPU: the engine takes no part of this model there, or the plan leaves "
       "it to the runtime. On a GPU it takes float32 networks of 2-D convolutions."});
}

void attach_recording(const Backend& backend, Profile& profile, const graph::Graph& graph,
                      const Recording& recording) {
  if (recording.offered) {
    analyze::attach_model(
        profile, graph,
        analyze::Compiled{*recording.offered, recording.step_results, recording.transfer_steps},
        recording.engine_memory, recording.arena);
  } else {
    analyze::attach_model(profile, graph, recording.executed, recording.arena);
  }
  if (backend.config.provider.is_asynchronous()) add_device_times(recording.device_trace, profile);
  if (backend.gpu) add_engine_gpu_work(recording, backend, profile);
}

void describe_gpu(const Backend& backend, profile::Context& context) {
  const engine::Gpu& gpu = *backend.gpu;
  context.hardware.description += fmt::format(" on {}, {}", gpu.name(), name_of(gpu.precision()));
  context.hardware.gpus = {{backend.gpu_index, gpu.name()}};
  if (gpu.has_all_kernels()) return;
  context.warnings.push_back(
      {profile::WarningKind::few_kernels,
       "This build has one GPU kernel of each kind, for tests, and is slower than the whole list. "
       "`make wheel` builds them all."});
}

bool is_on_device(const Backend& backend) { return backend.config.provider.is_on_device(); }

}  // namespace

OnnxBackends::OnnxBackends(const RunRequest& request)
    : request_(request),
      backends_(configure_backends(runtime_, request.backends, request.backend_options)) {}

collect::OnnxCase::Load OnnxBackends::load() const {
  return {std::ssize(backends_), std::ranges::any_of(backends_, is_on_device)};
}

collect::SessionConfig OnnxBackends::plain_config() const {
  collect::SessionConfig config = backends_.front().config;
  config.provider = {};
  return config;
}

std::vector<profile::Context> OnnxBackends::describe(const profile::Context& common) const {
  std::vector<profile::Context> contexts(backends_.size(), common);
  for (size_t index = 0; index < backends_.size(); ++index) {
    const collect::SessionConfig& config = backends_[index].config;
    profile::Context& context = contexts[index];
    context.source = profile::source_named("ort");
    context.backend = profile::backend_named(request_.backends[index]);
    context.runtime = {"ONNX Runtime", runtime_.version(), config.threads, config.fuse};
    context.hardware.description =
        config.provider.is_native() ? "native engine" : config.provider.name;
    if (!config.provider.is_on_device()) context.memory.capacity_bytes = available_memory_bytes();
    if (backends_[index].gpu) describe_gpu(backends_[index], context);
    if (context.phase == profile::Phase::decode && config.provider.is_asynchronous()) {
      context.warnings.push_back(
          {profile::WarningKind::overhead,
           "The cache is kept in the host's memory, so each step includes copying it to the device "
           "and back. A server that binds it on the device is faster."});
    }
  }
  return contexts;
}

PlainSessions OnnxBackends::make_sessions(const collect::Model& model,
                                          const std::string& remedy) const {
  PlainSessions sessions;
  for (const Backend& backend : backends_) {
    sessions.push_back(
        std::make_shared<collect::PlainSession>(runtime_, model, backend.config, remedy));
  }
  return sessions;
}

collect::Runners OnnxBackends::make_runners(const std::shared_ptr<collect::OnnxCase>& onnx_case,
                                            const PlainSessions& sessions) const {
  collect::Runners runners;
  for (size_t index = 0; index < backends_.size(); ++index) {
    runners.push_back(
        collect::make_onnx_runner(onnx_case, sessions[index],
                                  std::bind_front(attach_recording, std::cref(backends_[index]))));
  }
  return runners;
}

std::vector<Profile> OnnxBackends::measure(std::span<const collect::SweepCase> cases,
                                           const collect::StatusListener& status) const {
  const int threads = backends_.front().config.threads;
  std::vector<Profile> profiles =
      collect::sweep(cases, {.budget = request_.budget,
                             .reference_loop = measure::make_reference_loop(threads),
                             .status = status});
  std::vector<Profile*> on_cpu;
  for (size_t index = 0; index < profiles.size(); ++index) {
    if (profiles[index].context.error.empty() &&
        !is_on_device(backends_[index % backends_.size()])) {
      analyze::take_out_profiler_cost(profiles[index]);
      on_cpu.push_back(&profiles[index]);
    }
  }
  status("finding this machine's ceilings");
  add_ceilings(on_cpu, threads);
  return profiles;
}

std::vector<profile::NamedShape> list_inputs(const graph::Graph& graph,
                                             const std::map<std::string, graph::Shape>& shapes) {
  std::vector<profile::NamedShape> inputs;
  for (const graph::TensorId id : graph.inputs) {
    const auto shape = shapes.find(graph.tensors[id].name);
    if (shape != shapes.end()) inputs.push_back({shape->first, shape->second});
  }
  return inputs;
}

}  // namespace layerprof::app
