#include "app/run.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "app/generate.h"
#include "app/model_file.h"
#include "app/onnx_backends.h"
#include "app/output_errors.h"
#include "app/samples.h"
#include "app/several_models.h"
#include "collect/onnx/generation/single_pass.h"
#include "collect/onnx/model/demo_model.h"

namespace layerprof::app {
namespace {

using profile::Profile;

void reconcile_decoder(const collect::Model& model, const RunRequest& request,
                       std::vector<Pass>& passes) {
  const collect::DecoderModel decoder(model, config_beside(request.model.value_or("")));
  std::set<std::string> chosen;
  for (const collect::ShapeRequest& shapes : request.shapes) {
    for (const auto& [name, shape] : shapes) chosen.insert(name);
  }
  for (const auto& [name, tensor] : passes.front().data) chosen.insert(name);
  for (Pass& pass : passes) {
    const auto sizes = collect::reconcile_sizes(decoder, chosen, pass.shapes);
    if (sizes) pass.data.merge(decoder.bookkeeping_for(pass.shapes.shapes, *sizes));
  }
}

std::vector<Profile> run_passes(const collect::Model& model, const std::string& subject,
                                const RunRequest& request, const collect::StatusListener& status) {
  const std::vector<Pass> passes = plan_passes(model, request);
  const OnnxBackends backends(request);
  const OutputErrors errors =
      measure_output_errors(std::array{&model}, passes, backends, request, status);
  std::vector<collect::SweepCase> cases;
  for (const Pass& pass : passes) {
    const collect::ShapeCase& shapes = pass.shapes;
    const profile::Context common{.subject = subject,
                                  .is_demo = !request.model,
                                  .run_case = describe_case(model, pass, passes.size() > 1)};
    const auto make_runners = [&] {
      const auto onnx_case = std::make_shared<collect::OnnxCase>(backends.runtime(), model, shapes,
                                                                 pass.data, backends.load());
      return backends.make_runners(onnx_case, backends.make_sessions(model, shape_remedy));
    };
    cases.push_back({shapes.title, backends.describe(common), make_runners});
  }
  std::vector<Profile> profiles = backends.measure(cases, status);
  note_output_errors(errors, profiles);
  return profiles;
}

}  // namespace

void take_folder_of_samples(RunRequest& request) {
  std::error_code ignored;
  const auto is_folder = [&ignored](const collect::InputFile& file) {
    return std::filesystem::is_directory(file.path, ignored);
  };
  if (std::ranges::none_of(request.input_files, is_folder)) return;
  if (request.input_files.size() > 1 || !request.input_files.front().input.empty() ||
      !request.shapes.empty() || !request.dimensions.empty()) {
    throw UsageError(
        "a folder of samples gives all the inputs and their shapes; give it alone, as --input "
        "FOLDER, without --shape or --dim");
  }
  std::filesystem::path& path = request.input_files.front().path;
  request.samples = list_sample_files(path);
  if (request.samples.empty()) {
    throw Error(
        fmt::format("{} has no samples; save each as an .npz, with numpy.savez", path.string()));
  }
  std::vector<std::filesystem::path> by_size = request.samples;
  std::ranges::stable_sort(by_size, {}, [&ignored](const std::filesystem::path& file) {
    return std::filesystem::file_size(file, ignored);
  });
  path = by_size[by_size.size() / 2];
}

profile::Case describe_case(const collect::Model& model, const Pass& pass, bool is_in_sweep) {
  return {.title = is_in_sweep ? pass.shapes.title : "",
          .inputs = list_inputs(model.graph(), pass.shapes.shapes),
          .batch = pass.shapes.batch,
          .assumed_sizes = pass.shapes.assumed,
          .padding_share = pass.padding_share};
}

collect::Model load_model(const RunRequest& request) {
  collect::Model model =
      request.model ? load_protected_model(*request.model, request.outputs) : collect::demo_model();
  if (!model.nested_inputs().empty()) {
    throw Error(
        fmt::format("input '{}' of {} has sequences or maps inside one another, which layerprof "
                    "cannot feed; export the model with a tensor, or one sequence or map, there",
                    model.nested_inputs().front(), model.name()));
  }
  return model;
}

std::vector<Pass> plan_passes(const collect::Model& model, const RunRequest& request) {
  const collect::Inputs data = collect::read_inputs(model.graph(), request.input_files);
  collect::ShapeRequest data_shapes;
  for (const auto& [name, tensor] : data) data_shapes[name] = tensor.shape;
  const std::optional<double> padding_share = collect::find_padding_share(data);
  std::vector<Pass> passes;
  for (collect::ShapeCase& shapes :
       collect::plan_shapes(model.graph(), request.shapes, request.dimensions, data_shapes)) {
    passes.push_back({std::move(shapes), data, padding_share});
  }
  if (graph::describe_decoder(model.graph()).has_cache()) reconcile_decoder(model, request, passes);
  return passes;
}

std::filesystem::path plan_path(const RunRequest& request) {
  if (!request.backend_options.plan.empty()) return request.backend_options.plan;
  return request.model.value_or(collect::demo_model_name).replace_extension(".plan");
}

std::vector<Profile> run_model(const RunRequest& request, const collect::StatusListener& status) {
  status("reading the model");
  if (!request.other_models.empty()) return run_several_models(request, status);
  std::error_code ignored;
  const bool is_folder = request.model && std::filesystem::is_directory(*request.model, ignored);
  if (!is_folder && !request.asks_to_generate()) {
    const collect::Model model = load_model(request);
    return run_passes(model, model.name(), request, status);
  }
  const collect::ExportFiles files = collect::find_export_files(request.model.value());
  protect_export(files, request.outputs);
  RunRequest of_main = request;
  of_main.model = files.main;
  const collect::Model model = load_model(of_main);
  if (request.asks_to_generate() || is_decoder(model, files)) {
    if (request.checks_error) {
      throw UsageError(
          "--max-error compares single passes, and this is a generation; give the decoder's file, "
          "without --prompt");
    }
    return generate(model, files, request, status);
  }
  return run_passes(model, files.name, of_main, status);
}

}  // namespace layerprof::app
