#include "app/several_models.h"

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <set>

#include "app/divergence.h"
#include "app/onnx_backends.h"
#include "app/output_errors.h"

namespace layerprof::app {
namespace {

namespace fs = std::filesystem;

// The shortest ends of their paths that tell them apart.
std::vector<std::string> name_models(const std::vector<fs::path>& paths) {
  std::vector<fs::path> rests = paths;
  std::vector<std::string> names(paths.size());
  while (std::set(names.begin(), names.end()).size() < names.size()) {
    if (std::ranges::none_of(rests, &fs::path::has_filename)) {
      for (size_t index = 0; index < names.size(); ++index) {
        names[index] = fmt::format("{} #{}", paths[index].filename().string(), index + 1);
      }
      break;
    }
    for (size_t index = 0; index < names.size(); ++index) {
      if (!rests[index].has_filename()) continue;
      names[index] =
          rests[index].filename().string() + (names[index].empty() ? "" : "/") + names[index];
      rests[index] = rests[index].parent_path();
    }
  }
  return names;
}

collect::ShapeCase shapes_of(const collect::Inputs& inputs) {
  collect::ShapeCase shapes;
  for (const auto& [name, tensor] : inputs) shapes.shapes[name] = tensor.shape;
  return shapes;
}

class Race {
 public:
  Race(const RunRequest& request, const collect::StatusListener& status)
      : request_(request), status_(status), backends_(request) {
    std::vector<fs::path> paths = {request.model.value()};
    paths.insert(paths.end(), request.other_models.begin(), request.other_models.end());
    names_ = name_models(paths);
    for (const fs::path& path : paths) {
      RunRequest own = request;
      own.model = path;
      models_.push_back(load_model(own));
    }
  }

  std::vector<profile::Profile> run() {
    const std::vector<Pass> passes = plan_passes(models_.front(), request_);
    std::vector<const collect::Model*> models;
    models.reserve(models_.size());
    for (const collect::Model& model : models_) models.push_back(&model);
    const OutputErrors errors = measure_output_errors(models, passes, backends_, request_, status_);
    std::vector<collect::SweepCase> cases;
    cases.reserve(passes.size());
    for (const Pass& pass : passes) {
      cases.push_back({pass.shapes.title, describe(pass, passes.size() > 1),
                       [&] { return make_runners(pass); }});
    }
    std::vector<profile::Profile> profiles = backends_.measure(cases, status_);
    const size_t each = request_.backends.size();
    for (size_t index = 0; index < profiles.size(); ++index) {
      profile::Context& context = profiles[index].context;
      const size_t model = index / each % models_.size();
      if (model == 0 || !context.error.empty()) continue;
      // Different models are expected to differ.
      std::erase_if(context.warnings, [](const profile::Warning& warning) {
        return warning.kind == profile::WarningKind::outputs_differ;
      });
      context.divergence = index % each > 0 ? profiles[index - 1].context.divergence
                                            : compare(passes[index / each / models_.size()], model);
    }
    note_output_errors(errors, profiles);
    return profiles;
  }

 private:
  std::vector<collect::Inputs> inputs_of(const Pass& pass) const {
    if (!pass.shapes.error.empty()) throw collect::CaseError(pass.shapes.error);
    const graph::Graph first = models_.front().infer_shapes(pass.shapes.shapes);
    std::vector<collect::Inputs> all = {
        collect::generate_inputs(first, pass.shapes.shapes, pass.data)};
    for (size_t index = 1; index < models_.size(); ++index) {
      all.push_back(inputs_for(models_[index], names_[index], first, all.front()));
    }
    return all;
  }

  std::vector<profile::Context> describe(const Pass& pass, bool is_in_sweep) const {
    std::vector<profile::Context> contexts;
    for (const std::string& name : names_) {
      for (profile::Context& context : backends_.describe(
               {.subject = name, .run_case = describe_case(models_.front(), pass, is_in_sweep)})) {
        context.contender = request_.backends.size() > 1 ? name + ' ' + context.backend.name : name;
        contexts.push_back(std::move(context));
      }
    }
    return contexts;
  }

  collect::Runners make_runners(const Pass& pass) const {
    const std::vector<collect::Inputs> inputs = inputs_of(pass);
    collect::OnnxCase::Load load = backends_.load();
    load.backends *= std::ssize(models_);
    collect::Runners runners;
    for (size_t index = 0; index < models_.size(); ++index) {
      load.limits_memory = index == 0;
      const auto own = std::make_shared<collect::OnnxCase>(
          backends_.runtime(), models_[index], shapes_of(inputs[index]), inputs[index], load);
      std::ranges::move(
          backends_.make_runners(own, backends_.make_sessions(models_[index], shape_remedy)),
          std::back_inserter(runners));
    }
    return runners;
  }

  std::optional<profile::Divergence> compare(const Pass& pass, size_t model) const {
    status_("comparing the layers' results");
    const std::vector<collect::Inputs> inputs = inputs_of(pass);
    return find_divergence(backends_.runtime(), backends_.plain_config(),
                           {models_.front(), inputs.front()}, {models_[model], inputs[model]});
  }

  const RunRequest& request_;
  const collect::StatusListener& status_;
  OnnxBackends backends_;
  std::deque<collect::Model> models_;
  std::vector<std::string> names_;
};

}  // namespace

std::vector<profile::Profile> run_several_models(const RunRequest& request,
                                                 const collect::StatusListener& status) {
  return Race(request, status).run();
}

}  // namespace layerprof::app
