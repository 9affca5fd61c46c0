#include "app/run.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>

#include "analyze/mapping/attach_model.h"
#include "app/ceilings_cache.h"
#include "app/model_file.h"
#include "collect/onnx/model/demo_model.h"
#include "collect/onnx/onnx_runner.h"
#include "collect/runner/sweep.h"
#include "measure/reference_loop.h"

namespace layerprof::app {
namespace {

using collect::Recording;
using collect::ShapeCase;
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
       "it to the runtime. It takes float32 networks of 2-D convolutions."});
}

void attach_recording(const Backend& backend, Profile& profile, const graph::Graph& graph,
                      const Recording& recording) {
  if (recording.offered) {
    analyze::attach_model(
        profile, graph,
        analyze::Compiled{*recording.offered, recording.step_results, recording.transfer_steps});
  } else {
    analyze::attach_model(profile, graph, recording.executed);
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

class RunJob {
 public:
  explicit RunJob(const RunRequest& request)
      : request_(request),
        model_(load_model(request)),
        data_(collect::read_inputs(model_.graph(), request.input_files)) {
    collect::ShapeRequest data_shapes;
    for (const auto& [name, tensor] : data_) data_shapes[name] = tensor.shape;
    shapes_ = collect::plan_shapes(model_.graph(), request.shapes, request.dimensions, data_shapes);
    backends_ = configure_backends(runtime_, request.backends, request.backend_options);
  }

  std::vector<Profile> run(const collect::StatusListener& status) const {
    std::vector<collect::SweepCase> cases;
    for (const ShapeCase& shapes : shapes_) {
      cases.push_back({.title = shapes.title,
                       .make_runners = [this, &shapes] { return make_runners(shapes); }});
      for (size_t backend = 0; backend < backends_.size(); ++backend) {
        cases.back().contexts.push_back(describe(shapes, backend));
      }
    }
    const int threads = backends_.front().config.threads;
    std::vector<Profile> profiles =
        collect::sweep(cases, {.budget = request_.budget,
                               .reference_loop = measure::make_reference_loop(threads),
                               .status = status});

    std::vector<Profile*> on_cpu;
    for (size_t index = 0; index < profiles.size(); ++index) {
      if (profiles[index].context.error.empty() &&
          !is_on_device(backends_[index % backends_.size()])) {
        on_cpu.push_back(&profiles[index]);
      }
    }
    status("finding this machine's ceilings");
    add_ceilings(on_cpu, threads);
    return profiles;
  }

 private:
  collect::Runners make_runners(const ShapeCase& shapes) const {
    const auto shared_case = std::make_shared<collect::OnnxCase>(
        runtime_, model_, shapes, data_,
        collect::OnnxCase::Load{std::ssize(backends_),
                                std::ranges::any_of(backends_, is_on_device)});
    collect::Runners runners;
    for (const Backend& backend : backends_) {
      runners.push_back(collect::make_onnx_runner(
          shared_case, backend.config, std::bind_front(attach_recording, std::cref(backend))));
    }
    return runners;
  }

  profile::Context describe(const ShapeCase& shapes, size_t backend) const {
    const collect::SessionConfig& config = backends_[backend].config;
    profile::Context context{
        .subject = model_.name(),
        .is_demo = !request_.model,
        .source = profile::source_named("ort"),
        .run_case = {.title = shapes_.size() > 1 ? shapes.title : "",
                     .batch = shapes.batch,
                     .assumed_sizes = shapes.assumed},
        .backend = profile::backend_named(request_.backends[backend]),
        .runtime = {.name = "ONNX Runtime",
                    .version = runtime_.version(),
                    .threads = config.threads,
                    .fused = config.fuse},
        .hardware = {.description =
                         config.provider.is_native() ? "native engine" : config.provider.name}};
    if (backends_[backend].gpu) describe_gpu(backends_[backend], context);
    for (const graph::TensorId id : model_.graph().inputs) {
      const auto shape = shapes.shapes.find(model_.graph().tensors[id].name);
      if (shape == shapes.shapes.end()) continue;
      context.run_case.inputs.push_back({shape->first, shape->second});
    }
    return context;
  }

  const RunRequest& request_;
  collect::Model model_;
  collect::Runtime runtime_ = collect::Runtime::load();
  collect::Inputs data_;
  std::vector<ShapeCase> shapes_;
  std::vector<Backend> backends_;
};

}  // namespace

collect::Model load_model(const RunRequest& request) {
  collect::Model model =
      request.model ? load_protected_model(*request.model, request.outputs) : collect::demo_model();
  if (!model.non_tensor_inputs().empty()) {
    throw Error(
        fmt::format("input '{}' of {} is a sequence or a map, and layerprof feeds only "
                    "tensors; export the model with a tensor there",
                    model.non_tensor_inputs().front(), model.name()));
  }
  return model;
}

std::filesystem::path plan_path(const RunRequest& request) {
  if (!request.backend_options.plan.empty()) return request.backend_options.plan;
  return request.model.value_or(collect::demo_model_name).replace_extension(".plan");
}

std::vector<Profile> run_model(const RunRequest& request, const collect::StatusListener& status) {
  status("reading the model");
  return RunJob(request).run(status);
}

}  // namespace layerprof::app
