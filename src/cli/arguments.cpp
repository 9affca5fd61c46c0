#include "cli/arguments.h"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <utility>

#include "cli/syntax.h"
#include "platform/text.h"
#include "profile/gpu_peaks.h"
#include "report/formats.h"

namespace layerprof::cli {
namespace {

constexpr int most_threads = 4096;
constexpr int most_tokens = 10'000'000;
constexpr int most_count = 1'000'000'000;

// CLI11's own conversion reads "010" as eight, and its messages name C++ types.
CLI::Option* add_count(CLI::App& command, const std::string& flag, std::optional<int>& count,
                       int least, int most, const std::string& help) {
  const auto store = [flag, &count, least, most](const std::string& text) {
    count = parse_number<int>(text);
    if (count && *count >= least && *count <= most) return;
    throw UsageError(
        fmt::format("{} {}: give a whole number from {} to {}", flag, text, least, most));
  };
  return command.add_option_function<std::string>(flag, store, help)->type_name("N");
}

void add_percentage(CLI::App& command, const std::string& flag, std::optional<double>& percent,
                    const std::string& help) {
  const auto store = [flag, &percent](const std::string& text) {
    percent = parse_number<double>(std::string_view(text).substr(0, text.find('%')));
    if (percent >= 0.0) return;
    throw UsageError(fmt::format("{} {}: give a percentage, such as 5", flag, text));
  };
  command.add_option_function<std::string>(flag, store, help)->type_name("PERCENT");
}

CLI::Option* add_error_limit(CLI::App& command, std::optional<double>& limit,
                             const std::string& help) {
  const auto store = [&limit](const std::string& text) {
    const bool is_percentage = text.ends_with('%');
    limit = parse_number<double>(text.substr(0, text.size() - (is_percentage ? 1 : 0)));
    if (limit && is_percentage) *limit /= 100;
    if (limit > 0.0 && limit < 1.0) return;
    throw UsageError(
        fmt::format("--max-error {}: give a number between 0 and 1, such as 5e-3", text));
  };
  return command.add_option_function<std::string>("--max-error", store, help)->type_name("E");
}

// Each use of the flag takes one value, so that a file name after it is not swallowed.
CLI::Option* add_repeatable(CLI::App& command, const std::string& flag,
                            std::vector<std::string>& values, const std::string& value_name,
                            const std::string& help) {
  return command.add_option(flag, values, help)->allow_extra_args(false)->type_name(value_name);
}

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

struct RunFlags {
  app::RunRequest request;
  std::vector<std::string> models;
  bool demo = false;
  bool no_fuse = false;
  std::string seconds;
  std::optional<std::string> prompts;
  std::vector<std::string> shapes;
  std::vector<std::string> dimensions;
  std::vector<std::string> inputs;
  std::vector<std::string> backends;
  std::vector<std::string> provider_options;
  std::vector<std::string> session_options;

  void add_to(CLI::App& command) {
    app::BackendOptions& backend = request.backend_options;
    command.add_option("MODEL", models, "An ONNX file")->type_name("");
    command.add_flag("--demo", demo, "Use the built-in network, ESPCN");

    command.option_defaults()->group("Inputs");
    add_repeatable(command, "--shape", shapes, "[INPUT=]1x3x224x224",
                   "Repeat for a sweep; several inputs as ids=1x128,mask=1x128");
    add_repeatable(command, "--dim", dimensions, "NAME=1,4,8",
                   "Set or sweep a symbolic dimension; unset, a batch is 1 and others are 128 (224 "
                   "in a 4-D input)");
    add_repeatable(command, "--input", inputs, "[INPUT=]FILE",
                   "Real data: .npy, .npz, or a folder of samples; by default, random");

    command.option_defaults()->group("Back end");
    add_repeatable(command, "--backend", backends, "NAME",
                   "ort (the default), ort:cuda, ort:PROVIDER, or layerprof's own engine: native "
                   "on the CPU, native:cuda on a GPU; repeat to compare");
    command
        .add_option("--plan", backend.plan, "The native engine's kernels, from `layerprof tune`")
        ->type_name("FILE");
    add_count(command, "--threads", backend.threads, 1, most_threads,
              "Threads to run on; by default, the physical cores available");
    command.add_flag("--no-fuse", no_fuse, "Run each of the model's nodes separately");
    command
        .add_option("--precision", backend.precision,
                    "The precision of arithmetic on a GPU; native:cuda takes all three")
        ->check(CLI::IsMember({"fp32", "tf32", "fp16"}))
        ->type_name("TYPE");
    add_repeatable(command, "--provider-option", provider_options, "K=V",
                   "An option of the execution provider");
    add_repeatable(command, "--session-option", session_options, "K=V",
                   "An entry of ONNX Runtime's session configuration");
    add_repeatable(command, "--custom-ops", backend.custom_op_libraries, "LIBRARY",
                   "A library of custom operators");

    command.option_defaults()->group("Measurement");
    add_count(command, "--warmup", request.budget.warmup_runs, 0, most_count,
              "Runs to discard after the first; by default, until they stop getting faster");
    add_count(command, "--runs", request.budget.runs, 1, most_count, "Measure this many runs");
    command
        .add_option("--time", seconds,
                    "Measure each shape and back end for this long; by default, until the mean "
                    "settles, or 5 s")
        ->type_name("SECONDS");
  }

  // `tune` does not take these.
  void add_generation_to(CLI::App& command) {
    command.get_option("MODEL")->description(
        "An ONNX file, or the folder that Optimum or onnxruntime-genai exported; several files are "
        "compared with the first");
    command.option_defaults()->group("Generation");
    command
        .add_option("--prompt", prompts,
                    "Prefill this many tokens, then decode; a list is a sweep. A decoder's folder "
                    "implies 256")
        ->type_name("N[,N...]");
    add_count(command, "--generate", request.steps, 1, most_tokens,
              "Decode steps after each prefill; by default, 32");
  }

  app::RunRequest finish() {
    if (demo != models.empty()) {
      throw UsageError(demo ? "give a model or --demo, not both"
                            : "give a model to measure, or --demo for the built-in one");
    }
    if (!demo) {
      request.model = models.front();
      request.other_models.assign(models.begin() + 1, models.end());
    }
    if (prompts) request.prompts = parse_lengths(*prompts, "--prompt", most_tokens);
    if (demo && request.asks_to_generate())
      throw UsageError("the built-in network does not generate; leave out --prompt and --generate");
    if (models.size() > 1 && request.asks_to_generate()) {
      throw UsageError(
          "several models are compared on single passes; profile each generation with -o, and use "
          "`layerprof compare`");
    }
    for (const std::string& text : shapes) request.shapes.push_back(parse_shapes(text));
    for (const std::string& text : dimensions) request.dimensions.push_back(parse_dimension(text));
    for (const std::string& text : inputs) request.input_files.push_back(parse_input_file(text));
    if (!backends.empty()) request.backends = backends;
    request.backend_options.fuse = !no_fuse;
    request.backend_options.provider_options =
        parse_settings(provider_options, "--provider-option");
    request.backend_options.session_options = parse_settings(session_options, "--session-option");
    if (!seconds.empty()) {
      const double value = parse_amount(seconds, "--time", "seconds");
      request.budget.time = static_cast<measure::Nanoseconds>(value * measure::second);
    }
    return request;
  }
};

struct TuneFlags {
  RunFlags run;
  std::optional<int> trials;
  std::optional<double> max_error;

  void add_to(CLI::App& command) {
    run.add_to(command);
    command.get_option("--backend")
        ->description(
            "What the engine is compared with, by default ort; native:cuda tunes the engine for a "
            "GPU, at the --precision given");
    command.get_option("--plan")->description(
        "The plan to write, or to resume if it exists; by default, MODEL.plan");
    command.get_option("--time")->description(
        "The time for the whole job; by default, the search stops after 120 s");
    add_count(command, "--trials", trials, 1, most_count,
              "Kernels to try for each distinct problem; by default, 128");
    command.get_option("--input")->description(
        "Real data, .npy or .npz; with --max-error, a folder of samples, an .npz each");
    add_error_limit(
        command, max_error,
        "Allow lower precisions, while each output's relative L2 error stays within this")
        ->group("Inputs");
  }

  void take_error_limit(app::TuneRequest& request) const {
    if (run.inputs.size() != 1) {
      throw UsageError(
          "--max-error needs one --input FOLDER, with real samples of the model's inputs, an .npz "
          "each");
    }
    if (!run.shapes.empty() || !run.dimensions.empty()) {
      throw UsageError("with --max-error the samples give the shapes; leave out --shape and --dim");
    }
    request.max_error = max_error;
    request.samples = run.inputs.front();
    request.run.input_files.clear();
  }

  app::TuneRequest finish() {
    app::TuneRequest request{.run = run.finish()};
    if (run.models.size() > 1) throw UsageError("give one model to tune");
    if (max_error) take_error_limit(request);
    if (trials) request.trials = *trials;
    request.time = std::exchange(request.run.budget.time, std::nullopt);
    return request;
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
  RunFlags run_flags;
  PresentationFlags run_presentation;
  run_flags.add_to(run);
  run_flags.add_generation_to(run);
  std::optional<double> fail_above;
  run.option_defaults()->group("Measurement");
  add_percentage(
      run, "--fail-above", fail_above,
      "Exit with 3 if a later model or back end is surely slower than the first by more than this");
  std::optional<double> max_error;
  add_error_limit(run, max_error,
                  "Exit with 3 if a later model or back end has a larger relative L2 error than "
                  "this, on any sample");
  run_presentation.add_to(run);

  CLI::App& tune =
      *program.add_subcommand("tune", "Find the fastest kernels, precisions and settings");
  set_help(tune, {.usage = "tune MODEL [FLAGS]",
                  .main_flags = {"--demo", "--dim", "--input", "--max-error", "--plan", "--threads",
                                 "--time", "--output"},
                  .examples = {
                      "layerprof tune model.onnx --threads 2 --time 30",
                      "layerprof tune model.onnx --max-error 5e-3 --input samples/",
                      "layerprof run model.onnx --threads 2 --backend native --plan model.plan"}});
  TuneFlags tune_flags;
  PresentationFlags tune_presentation;
  tune_flags.add_to(tune);
  tune_presentation.add_to(tune);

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

  if (run.parsed()) {
    const bool has_contenders = run_flags.models.size() > 1 || run_flags.backends.size() > 1;
    if (fail_above && !has_contenders) {
      throw UsageError(
          "--fail-above needs two models or two back ends; for saved profiles, use `layerprof "
          "compare`");
    }
    if (max_error && !has_contenders) {
      throw UsageError(
          "--max-error needs two models or two back ends; to find a faster model within an error, "
          "use `layerprof tune`");
    }
    run_flags.request.checks_error = max_error.has_value();
    return RunCommand{run_flags.finish(), run_presentation.finish(), fail_above, max_error};
  }
  if (tune.parsed()) return TuneCommand{tune_flags.finish(), tune_presentation.finish()};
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
