#include "cli/command_files.h"

#include "app/outputs.h"
#include "app/profile_folder.h"
#include "app/samples.h"

namespace layerprof::cli {
namespace {

using Files = std::vector<NamedFile>;

// Only profiles can come from standard input. Anywhere else, "-" is an ordinary file.
void add_file(Files& files, const std::string& role, const std::filesystem::path& path) {
  if (!path.empty()) files.push_back({role, path == "-" ? "./-" : path});
}

void add_profiles(Files& files, const std::string& role, const std::vector<std::string>& paths) {
  for (const std::string& path : paths) {
    for (const std::string& file : app::list_possible_profiles(path)) files.push_back({role, file});
  }
}

Files inputs_of_measuring(const app::RunRequest& request) {
  Files inputs;
  add_file(inputs, "the model", request.model.value_or(""));
  for (const std::filesystem::path& model : request.other_models)
    add_file(inputs, "the model", model);
  for (const collect::InputFile& file : request.input_files) add_file(inputs, "--input", file.path);
  for (const std::filesystem::path& sample : request.samples)
    add_file(inputs, "the sample", sample);
  for (const std::string& library : request.backend_options.custom_op_libraries) {
    add_file(inputs, "--custom-ops", library);
  }
  return inputs;
}

Files inputs_of_loading(const std::vector<std::string>& paths, const app::LoadOptions& options) {
  Files inputs;
  add_profiles(inputs, "the profile", paths);
  add_file(inputs, "the model", options.model);
  for (const std::string& capture : options.captures) add_file(inputs, "the capture", capture);
  return inputs;
}

Files check(Files inputs, Files outputs, const Presentation& presentation) {
  add_profiles(inputs, "the input", presentation.files_read);
  for (const std::filesystem::path& file : presentation.files) add_file(outputs, "-o", file);
  outputs.push_back({"", "-"});
  refuse_overwrites(inputs, outputs);
  app::check_outputs(presentation.files);
  return outputs;
}

}  // namespace

Files check_files(const RunCommand& command) {
  const app::BackendOptions& options = command.request.backend_options;
  Files inputs = inputs_of_measuring(command.request);
  add_file(inputs, "the plan", options.plan);
  if (const auto plan = options.provider_options.find("plan");
      plan != options.provider_options.end()) {
    add_file(inputs, "the plan", plan->second);
  }
  return check(inputs, {}, command.presentation);
}

Files check_files(const TuneCommand& command) {
  const std::filesystem::path plan = app::plan_path(command.request.run);
  Files outputs;
  add_file(outputs, "the plan", plan);
  add_file(outputs, "the copy of a damaged plan,", plan.string() + ".damaged");
  Files inputs = inputs_of_measuring(command.request.run);
  for (const std::filesystem::path& sample : app::list_sample_files(command.request.samples)) {
    add_file(inputs, "the sample", sample);
  }
  return check(inputs, outputs, command.presentation);
}

Files check_files(const ShowCommand& command) {
  return check(inputs_of_loading(command.paths, command.options), {}, command.presentation);
}

Files check_files(const CompareCommand& command) {
  return check(inputs_of_loading({command.before, command.after}, command.options), {},
               command.presentation);
}

Files check_files(const CheckCommand& command) { return check({}, {}, command.presentation); }

}  // namespace layerprof::cli
