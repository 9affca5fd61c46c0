#include "cli/arguments.h"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <utility>

#include "cli/flag_types.h"
#include "cli/run_flags.h"
#include "profile/gpu_peaks.h"
#include "report/formats.h"

namespace layerprof::cli {
namespace {

struct PresentationFlags {
  Presentation presentation;
  std::string view;
  bool groups_by_shape = false;
  std::vector<std::string> files;

  inline static const std::vector<std::string> view_names = {"layers", "nodes",  "ops",   "kernels",
                                                             "api",    "groups", "memory"};

  void add_to(CLI::App& command) {
    report::Options& options = presentation.options;
    std::vector<std::string> formats;
    for (const report::Format& format : report::formats()) formats.emplace_back(format.name);
    command.option_defaults()->group("Report");
    command.add_option("--view", view, "The table to show")
        ->check(CLI::IsMember(view_names))
        ->type_name("VIEW");
    add_count(command, "--depth", options.depth, 0, most_count,
              "Show the layers down to this depth");
    command.add_flag("--all", options.all, "Show every row");
    add_count(command, "--top", options.top, 1, most_count, "List the rows with the most own time");
    command
        .add_option("--sort", options.sort, "Order by a column: total, own, calls, flops, name ...")
        ->type_name("COLUMN");
    command.add_option("--filter", options.filter, "Keep the rows whose name or type matches")
        ->type_name("GLOB");
    command.add_flag("--events", options.events, "List what was executed under each layer");
    command.add_flag("--group-by-shape", groups_by_shape,
                     "List the operators, with a row for each set of input shapes");
    command.add_option("--format", presentation.format, "The format of standard output")
        ->check(CLI::IsMember(formats))
        ->type_name("FORMAT");
    add_repeatable(command, "-o,--output", files, "FILE",
                   "Also save to a file, by its ending: .lprof (the profile), .html, .json, .csv, "
                   ".md, .txt, .trace.json");
    add_repeatable(command, "--reads", presentation.files_read, "FILE", "")->group("");
  }

  Presentation finish() {
    if (!view.empty()) {
      presentation.options.view =
          static_cast<report::View>(std::ranges::find(view_names, view) - view_names.begin());
    }
    if (groups_by_shape) {
      if (!view.empty() && view != "ops") throw UsageError("--group-by-shape is for --view ops");
      presentation.options.view = report::View::ops_by_shape;
    }
    presentation.files.assign(files.begin(), files.end());
    return presentation;
  }
};

void add_load_flags(CLI::App& command, app::LoadOptions& options) {
  command.option_defaults()->group("Reading");
  command
      .add_option("--model", options.model,
                  "For the layers' names: the model of an ONNX Runtime profile, or for a trace of "
                  "PyTorch the text of print(model)")
      ->type_name("FILE");
  add_repeatable(command, "--capture", options.captures, "FILE",
                 "A trace in which the CUDA or HIP graphs were captured, for their operators");
  command
      .add_option_function<std::string>(
          "--gpu",
          [&options](const std::string& text) { options.gpu = profile::parse_gpu_peaks(text); },
          "For the roof, if the file names no GPU that is known: a name such as H100, or "
          "tflops=T,gbytes_per_s=B")
      ->type_name("NAME");
  add_count(command, "--step", options.step, 0, most_count, "Only this ProfilerStep of a trace");
  add_count(command, "--device", options.device, 0, most_count, "Only this GPU");
  command.add_flag(
      "--phases", options.splits_phases,
      "Split a PyTorch generation, or a trace of vLLM or SGLang, into prefill and decode");
  command.add_flag("--steps", options.selects_steps, "Make each warm training step a run")
      ->excludes("--step")
      ->excludes("--phases");
}

void add_compare_flags(CLI::App& command, CompareCommand& compare) {
  command.add_option("BEFORE", compare.before, "The old profile, or a folder of repeats")
      ->required()
      ->type_name("");
  command.add_option("AFTER", compare.after, "The new profile, or a folder of repeats")
      ->required()
      ->type_name("");
  add_percentage(command, "--fail-above", compare.fail_above,
                 "Exit with 3 if the whole run is surely slower by more than this, and with 1 if a "
                 "shape that ran before has failed or is missing");
  add_percentage(command, "--fail-memory-above", compare.fail_memory_above,
                 "The same, if the peak of memory has grown by more than this");
  add_load_flags(command, compare.options);
}

// For the Python package only. It is not part of the public interface, and --help leaves it out.
CLI::App& add_torch_command(CLI::App& program, app::TorchRequest& request,
                            PresentationFlags& checked) {
  CLI::App& command = *program.add_subcommand("torch")->group("");
  command.add_option("job", request.job)
      ->required()
      ->check(CLI::IsMember({"assemble", "table", "calls", "check"}));
  command.add_option("--path", request.table.paths)->allow_extra_args(false);
  command.add_flag("--only-paths", request.table.is_limited_to_paths);
  command.add_flag("--operators", request.table.shows_events);
  command.add_flag("--cuda", request.table.shows_device);
  command.add_flag("--memory", request.table.shows_memory);
  checked.add_to(command);
  return command;
}

// CLI11 reads "[1,3]" as two values of a repeatable flag.
void protect_brackets(std::vector<std::string>& words) {
  for (size_t index = 0; index < words.size(); ++index) {
    const bool is_shape =
        words[index].starts_with("--shape=[") ||
        (index > 0 && words[index - 1] == "--shape" && words[index].starts_with('['));
    if (is_shape) words[index] += ' ';
  }
}

}  // namespace

std::function<Presentation()> add_presentation_flags(CLI::App& command) {
  const auto flags = std::make_shared<PresentationFlags>();
  flags->add_to(command);
  return [flags] { return flags->finish(); };
}

Command parse_arguments(std::vector<std::string> words) {
  CLI::App program("Shows where a neural network's time and memory go, layer by layer.",
                   "layerprof");
  program.set_version_flag("--version", "layerprof " LAYERPROF_VERSION);
  program.require_subcommand(0, 1);
  set_help(program, {.usage = "COMMAND [FLAGS]",
                     .note = "Each command has its own --help. To profile a PyTorch script, run "
                             "`python -m layerprof SCRIPT.py`.",
                     .examples = {"layerprof run --demo", "layerprof run model.onnx -o model.lprof",
                                  "layerprof show model.lprof --view ops"}});

  CLI::App& run =
      *program.add_subcommand("run", "Measure an ONNX model by layer, or a generation by phase");
  set_help(run, {.usage = "run MODEL... [FLAGS]",
                 .main_flags = {"--demo", "--dim", "--input", "--backend", "--threads", "--prompt",
                                "--view", "--output"},
                 .examples = {
                     "layerprof run model.onnx --shape 1x3x224x224 --top 10",
                     "layerprof run bert.onnx --dim sequence_length=64,256 -o sweep.html",
                     "layerprof run smollm2/ --prompt 128,1024 --generate 16",
                     "layerprof run model.onnx --backend ort --backend native",
                     "layerprof run model.onnx quantised.onnx --input sample.npz --fail-above 0"}});
  const auto finish_run = add_run_flags(run);

  CLI::App& tune =
      *program.add_subcommand("tune", "Find the fastest kernels, precisions and settings");
  set_help(tune, {.usage = "tune MODEL [FLAGS]",
                  .main_flags = {"--demo", "--dim", "--input", "--max-error", "--plan", "--threads",
                                 "--time", "--output"},
                  .examples = {
                      "layerprof tune model.onnx --threads 2 --time 30",
                      "layerprof tune model.onnx --max-error 5e-3 --input samples/",
                      "layerprof run model.onnx --threads 2 --backend native --plan model.plan"}});
  const auto finish_tune = add_tune_flags(tune);

  // Listed here for --help. main() gives its arguments to the parser in cuda_command.h.
  program.add_subcommand("cuda", "Trace any CUDA program, with nvprof's flags and tables");

  CLI::App& show = *program.add_subcommand("show", "Report on a saved profile, or another tool's");
  set_help(show,
           {.usage = "show FILE... [FLAGS]",
            .main_flags = {"--model", "--capture", "--phases", "--steps", "--view", "--top",
                           "--filter", "--output"},
            .examples = {"layerprof show before.lprof --filter '*conv*' --events",
                         "layerprof show trace.json.gz --view ops --top 20",
                         "layerprof show before.lprof -o report.html -o timeline.trace.json"}});
  ShowCommand show_command;
  PresentationFlags show_presentation;
  show.add_option("FILE", show_command.paths, "Profiles; - is standard input")
      ->required()
      ->type_name("");
  add_load_flags(show, show_command.options);
  show_presentation.add_to(show);

  CLI::App& compare = *program.add_subcommand("compare", "What changed between two profiles");
  set_help(compare,
           {.usage = "compare BEFORE AFTER [FLAGS]",
            .main_flags = {"--fail-above", "--fail-memory-above", "--format", "--output"},
            .examples = {"layerprof compare before.lprof after.lprof",
                         "layerprof compare main/ branch/ --fail-above 5 --format markdown"}});
  CompareCommand compare_command;
  PresentationFlags compare_presentation;
  add_compare_flags(compare, compare_command);
  compare_presentation.add_to(compare);

  CLI::App& info = *program.add_subcommand("info", "This machine's ceilings, runtimes and devices");
  set_help(info, {.usage = "info [FLAGS]",
                  .examples = {"layerprof info",
                               "layerprof info --threads 1 --remeasure --format json"}});
  app::InfoRequest info_request;
  std::string info_format = "text";
  add_count(info, "--threads", info_request.threads, 1, most_threads,
            "Give the ceilings for this many threads");
  info.add_flag("--remeasure", info_request.measure_again, "Ignore the cached ceilings");
  info.add_option("--format", info_format, "The format of standard output")
      ->check(CLI::IsMember({"text", "json"}))
      ->type_name("FORMAT");

  app::TorchRequest torch_request;
  PresentationFlags check_presentation;
  const CLI::App& torch = add_torch_command(program, torch_request, check_presentation);
  RepeatsCommand repeats_command;  // For the Python package too.
  CLI::App& repeats = *program.add_subcommand("repeats")->group("");
  repeats.add_option("path", repeats_command.path)->required();

  if (!words.empty() && !words.front().starts_with('-') &&
      program.get_subcommand_no_throw(words.front()) == nullptr) {
    throw UsageError(
        fmt::format("there is no command '{}'; try `layerprof {}`", words.front(),
                    words.front().ends_with(".onnx") ? "run " + words.front() : "--help"));
  }
  protect_brackets(words);
  if (auto answer = parse_words(program, std::move(words))) return *answer;

  if (run.parsed()) return finish_run();
  if (tune.parsed()) return finish_tune();
  if (show.parsed()) {
    show_command.presentation = show_presentation.finish();
    return show_command;
  }
  if (compare.parsed()) {
    compare_command.presentation = compare_presentation.finish();
    return compare_command;
  }
  if (torch_request.job == "check") return CheckCommand{check_presentation.finish()};
  if (torch.parsed()) return torch_request;
  if (repeats.parsed()) return repeats_command;
  if (!info.parsed()) {
    throw UsageError("give a command, as in `layerprof run --demo`; see `layerprof --help`");
  }
  info_request.as_json = info_format == "json";
  return info_request;
}

}  // namespace layerprof::cli
