#include "app/run.h"

#include <fmt/format.h>

#include <algorithm>

#include "analyze/mapping/attach_model.h"
#include "app/ceilings_cache.h"
#include "collect/onnx/model/demo_model.h"

namespace layerprof::app {
namespace {

using collect::ShapeCase;
using profile::Profile;

void add_device_times(collect::Recording& recording) {
  const collect::DeviceTrace& trace = recording.device_trace;
  std::string reason = trace.problem;
  if (trace.profile) {
    if (collect::join_device_trace(trace, recording.profile)) return;
    reason = "CUPTI saw no work on a GPU during the runs";
  }
  recording.profile.context.warnings.push_back(
      {profile::WarningKind::host_times_only,
       fmt::format(
           "A node's time is that of queuing its work, not of the device doing it. The time "
           "of a whole run is right.{}",
           reason.empty() ? "" : fmt::format(" The cause: {}.", reason))});
}

void add_engine_work(collect::Recording& recording, const Backend& backend) {
  collect::add_device_work(recording.device_steps, backend.gpu_index, recording.profile);
  if (!recording.device_steps.empty()) return;
  recording.profile.context.warnings.push_back(
      {profile::WarningKind::gpu_unused,
       "Nothing ran on the GPU: the engine takes no part of this model there, or the plan leaves "
       "it to the runtime. It takes float32 networks of 2-D convolutions."});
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

class Sweep {
 public:
  Sweep(const RunRequest& request, const collect::StatusListener& status)
      : request_(request), status_(status), model_(load_model(request)) {
    data_ = collect::read_inputs(model_.graph(), request.input_files);
    collect::ShapeRequest data_shapes;
    for (const auto& [name, tensor] : data_) data_shapes[name] = tensor.shape;
    cases_ = collect::plan_shapes(model_.graph(), request.shapes, request.dimensions, data_shapes);
    backends_ = configure_backends(runtime_, request.backends, request.backend_options);
    for (const Backend& backend : backends_) configs_.push_back(backend.config);
  }

  std::vector<Profile> run() {
    std::vector<Profile> profiles;
    for (size_t index = 0; index < cases_.size(); ++index) {
      std::vector<Profile> measured = measure(index);
      for (size_t backend = 0; backend < configs_.size(); ++backend) {
        profile::Context& context = measured[backend].context;
        describe(cases_[index], backend, context);
        if (context.interleaving) context.interleaving->group = static_cast<int64_t>(index);
        profiles.push_back(std::move(measured[backend]));
      }
    }
    const auto has_failed = [](const Profile& profile) { return !profile.context.error.empty(); };
    if (std::ranges::all_of(profiles, has_failed)) {
      const std::string& title = cases_.front().title;
      throw Error(fmt::format("cannot run {}{}{}: {}", model_.name(), title.empty() ? "" : " at ",
                              title, profiles.front().context.error));
    }
    return profiles;
  }

 private:
  std::vector<Profile> measure(size_t index) {
    const std::string place =
        cases_.size() > 1
            ? fmt::format("{} ({} of {}): ", cases_[index].title, index + 1, cases_.size())
            : "";
    const auto status = [&](std::string_view text) { status_(place + std::string(text)); };
    std::vector<Profile> profiles;
    try {
      collect::Measurement measurement = collect::measure_model(
          runtime_, model_, configs_, cases_[index], data_, request_.budget, status);
      for (collect::Recording& recording : measurement.recordings) {
        if (recording.offered) {
          analyze::attach_model(recording.profile, measurement.graph,
                                analyze::Compiled{*recording.offered, recording.step_results});
        } else {
          analyze::attach_model(recording.profile, measurement.graph, recording.executed);
        }
        const Backend& backend = backends_[profiles.size()];
        if (backend.config.provider.is_asynchronous()) add_device_times(recording);
        if (backend.gpu) add_engine_work(recording, backend);
        profiles.push_back(std::move(recording.profile));
      }
      has_measured_ = true;
    } catch (const Error& error) {
      // Until one shape has run, a failure that is not the shape's would be every shape's.
      if (!has_measured_ && dynamic_cast<const collect::ShapeError*>(&error) == nullptr) throw;
      profiles.resize(configs_.size());
      for (Profile& profile : profiles) profile.context.error = error.what();
    }
    return profiles;
  }

  void describe(const ShapeCase& shapes, size_t backend, profile::Context& context) {
    const collect::SessionConfig& config = configs_[backend];
    context.subject = model_.name();
    context.is_demo = !request_.model;
    if (cases_.size() > 1) context.run_case.title = shapes.title;
    context.source = profile::source_named("ort");
    context.backend = profile::backend_named(request_.backends[backend]);
    context.runtime.name = "ONNX Runtime";
    context.runtime.version = runtime_.version();
    context.hardware.description =
        config.provider.is_native() ? "native engine" : config.provider.name;
    if (backends_[backend].gpu) describe_gpu(backends_[backend], context);
    context.runtime.threads = config.threads;
    context.runtime.fused = config.fuse;
    for (const graph::TensorId id : model_.graph().inputs) {
      const auto shape = shapes.shapes.find(model_.graph().tensors[id].name);
      if (shape != shapes.shapes.end())
        context.run_case.inputs.push_back({shape->first, shape->second});
    }
    context.run_case.batch = shapes.batch;
    context.run_case.assumed_sizes = shapes.assumed;
    if (context.error.empty() && !config.provider.is_on_device()) {
      add_ceilings(config.threads, context);
    }
  }

  void add_ceilings(int threads, profile::Context& context) {
    if (!ceilings_) {
      status_("finding this machine's ceilings");
      ceilings_ = machine_ceilings(threads);
    }
    app::add_ceilings(*ceilings_, context);
  }

  const RunRequest& request_;
  const collect::StatusListener& status_;
  collect::Model model_;
  collect::Runtime runtime_ = collect::Runtime::load();
  collect::Inputs data_;
  std::vector<ShapeCase> cases_;
  std::vector<Backend> backends_;
  std::vector<collect::SessionConfig> configs_;  // Theirs.
  std::optional<MachineCeilings> ceilings_;
  bool has_measured_ = false;
};

}  // namespace

collect::Model load_model(const RunRequest& request) {
  collect::Model model =
      request.model ? collect::Model::load(*request.model) : collect::demo_model();
  if (!model.non_tensor_inputs().empty()) {
    throw Error(
        fmt::format("input '{}' of {} is a sequence or a map, and layerprof feeds only "
                    "tensors; export the model with a tensor there",
                    model.non_tensor_inputs().front(), model.name()));
  }
  return model;
}

std::vector<Profile> run_model(const RunRequest& request, const collect::StatusListener& status) {
  status("reading the model");
  return Sweep(request, status).run();
}

}  // namespace layerprof::app
