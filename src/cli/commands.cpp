#include "cli/commands.h"

#include <fmt/format.h>

#include <algorithm>

#include "app/load.h"
#include "app/outputs.h"
#include "app/profile_folder.h"
#include "cli/command_files.h"
#include "cli/console.h"
#include "cli/gate.h"
#include "profile/lprof.h"
#include "report/formats.h"

namespace layerprof::cli {
namespace {

using Profiles = std::vector<profile::Profile>;

bool needs_recordings(const Presentation& presentation) {
  return app::needs_recordings(presentation.files, presentation.format);
}

app::LoadOptions check_loading(const auto& command) {
  app::LoadOptions options = command.options;
  options.outputs = check_files(command);
  options.keeps_recordings = needs_recordings(command.presentation);
  return options;
}

// If one output cannot be written, the others still are.
ExitStatus present(std::string_view lprof, const analyze::Report& report,
                   const Presentation& presentation) {
  std::vector<std::string> failures;
  const auto attempt = [&failures](const auto& write) {
    try {
      write();
    } catch (const UsageError&) {
      throw;  // A wrong flag is wrong for all of them.
    } catch (const Error& error) {
      failures.emplace_back(error.what());
    }
  };
  std::vector<std::filesystem::path> files = presentation.files;
  // Profiles go first. If the disk fills or the user interrupts, the rest can be made from them.
  std::ranges::stable_partition(files,
                                [](const auto& file) { return app::saves_profiles({&file, 1}); });
  for (const std::filesystem::path& file : files) {
    attempt([&] { app::save_output(file, lprof, report, presentation.options); });
  }
  report::Options options = presentation.options;
  fit_to_terminal(options);
  const report::Format& format = report::format_named(presentation.format);
  attempt([&] {
    print(format.write(report, options));
    for (const std::string& problem : report::problems_left_out(format, report)) {
      print_problem(problem);
    }
  });
  for (const std::string& failure : failures) print_problem(failure);
  return failures.empty() ? ExitStatus::done : ExitStatus::failed;
}

// `job` takes the request and a listener, and returns profiles.
ExitStatus measure_and_present(const auto& command, const auto& job,
                               std::optional<double> fail_above = {},
                               std::optional<double> max_error = {}) {
  report::check_options(command.presentation.options);
  Profiles profiles = [&] {
    ProgressLine progress;
    Profiles measured = job(command.request, [&](std::string_view text) { progress.show(text); });
    progress.show("adding up");
    return measured;
  }();
  const std::string lprof =
      app::saves_profiles(command.presentation.files) ? profile::to_lprof(profiles) : "";
  const analyze::Report report =
      app::make_report(std::move(profiles), needs_recordings(command.presentation));
  const ExitStatus status = present(lprof, report, command.presentation);
  const auto failed = std::ranges::count_if(
      report.results, [](const analyze::Result& result) { return !result.context.error.empty(); });
  if (failed == 0) {
    return std::max({status, fail_above ? gate_contenders(report, *fail_above) : ExitStatus::done,
                     max_error ? gate_errors(report, *max_error) : ExitStatus::done});
  }
  print_problem(fmt::format("{} of {} measurements failed; the report has the others", failed,
                            report.results.size()));
  return ExitStatus::failed;
}

ExitStatus carry_out(RunCommand command) {
  app::take_folder_of_samples(command.request);
  command.request.outputs = check_files(command);
  return measure_and_present(command, app::run_model, command.fail_above, command.max_error);
}

ExitStatus carry_out(TuneCommand command) {
  command.request.run.outputs = check_files(command);
  return measure_and_present(command, app::tune_model);
}

ExitStatus carry_out(const ShowCommand& command) {
  const app::LoadOptions options = check_loading(command);
  const app::Loaded loaded = [&] {
    ProgressLine progress;
    return app::load_report(command.paths, options, app::saves_profiles(command.presentation.files),
                            [&](std::string_view text) { progress.show(text); });
  }();
  return present(loaded.lprof, loaded.report, command.presentation);
}

ExitStatus carry_out(const CompareCommand& command) {
  const app::LoadOptions options = check_loading(command);
  if (app::saves_profiles(command.presentation.files)) {
    throw UsageError("a comparison is not a profile; save it as .html, .md, .json, .csv or .txt");
  }
  const app::Compared compared = [&] {
    ProgressLine progress;
    return app::compare_files(command.before, command.after, options,
                              [&](std::string_view text) { progress.show(text); });
  }();
  const ExitStatus status = present("", compared.report, command.presentation);
  if (status != ExitStatus::done || !(command.fail_above || command.fail_memory_above))
    return status;
  return apply_gate(compared, command.fail_above, command.fail_memory_above);
}

ExitStatus carry_out(const app::InfoRequest& request) {
  print(app::describe_machine(request));
  return ExitStatus::done;
}

ExitStatus carry_out(const app::TorchRequest& request) {
  print(app::serve_torch(request));
  return ExitStatus::done;
}

ExitStatus carry_out(const CheckCommand& command) {
  report::check_options(command.presentation.options);
  check_files(command);
  return ExitStatus::done;
}

ExitStatus carry_out(const RepeatsCommand& command) {
  for (const std::string& file : app::list_repeats(command.path)) print(file + '\0');
  return ExitStatus::done;
}

ExitStatus carry_out(const PrintCommand& command) {
  print(command.text);
  return ExitStatus::done;
}

}  // namespace

ExitStatus execute(const Command& command) {
  return std::visit([](const auto& chosen) { return carry_out(chosen); }, command);
}

}  // namespace layerprof::cli
