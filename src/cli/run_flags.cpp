#include "cli/run_flags.h"

#include <memory>
#include <utility>

#include "cli/flag_types.h"
#include "cli/syntax.h"

namespace layerprof::cli {
namespace {

constexpr int most_tokens = 10'000'000;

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

// What `run` and `tune` share.
struct ModelFlags {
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

struct RunFlags {
  ModelFlags run;
  std::optional<double> fail_above;
  std::optional<double> max_error;

  void add_to(CLI::App& command) {
    run.add_to(command);
    run.add_generation_to(command);
    command.option_defaults()->group("Measurement");
    add_percentage(command, "--fail-above", fail_above,
                   "Exit with 3 if a later model or back end is surely slower than the first by "
                   "more than this");
    add_error_limit(command, max_error,
                    "Exit with 3 if a later model or back end has a larger relative L2 error than "
                    "this, on any sample");
  }

  app::RunRequest finish() {
    const bool has_contenders = run.models.size() > 1 || run.backends.size() > 1;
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
    run.request.checks_error = max_error.has_value();
    return run.finish();
  }
};

struct TuneFlags {
  ModelFlags run;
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

}  // namespace

std::function<RunCommand()> add_run_flags(CLI::App& command) {
  const auto flags = std::make_shared<RunFlags>();
  flags->add_to(command);
  return [flags, presentation = add_presentation_flags(command)] {
    return RunCommand{flags->finish(), presentation(), flags->fail_above, flags->max_error};
  };
}

std::function<TuneCommand()> add_tune_flags(CLI::App& command) {
  const auto flags = std::make_shared<TuneFlags>();
  flags->add_to(command);
  return [flags, presentation = add_presentation_flags(command)] {
    return TuneCommand{flags->finish(), presentation()};
  };
}

}  // namespace layerprof::cli
