#include "cli/cuda_arguments.h"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>

#include "cli/syntax.h"
#include "platform/text.h"

namespace layerprof::cli {
namespace {

using report::nvprof::TimeUnit;
using Words = std::vector<std::string>;

// nvprof's flags for hardware counters.
constexpr std::string_view counter_flags =
    "-m --metrics -e --events -a --source-level-analysis --analysis-metrics --query-metrics "
    "--query-events --kernels --devices --aggregate-mode --replay-mode --event-collection-mode "
    "--continuous-sampling-interval --pc-sampling-period --skip-kernel-replay-save-restore";

// nvprof's flags for what we do not record. Each takes a value. They are accepted so scripts run.
constexpr std::string_view ignored_flags =
    "--unified-memory-profiling --openacc-profiling --openmp-profiling --cpu-profiling "
    "--cpu-thread-tracing --system-profiling --track-memory-allocations --annotate-mpi "
    "--kernel-latency-timestamps --process-name --context-name --stream-name "
    "--device-cdp-buffer-size --profiling-semaphore-pool-size";

void refuse_if_unsupported(std::string_view flag) {
  if (std::ranges::count(split(counter_flags, ' '), flag) > 0) {
    throw UsageError(fmt::format(
        "{} is for hardware counters, which layerprof does not collect; use Nsight Compute, as in "
        "`ncu --metrics NAMES ./app`{}",
        flag,
        flag == "--events"
            ? ". For what ran under each layer, save with -o and use `layerprof show "
              "--events`"
            : ""));
  }
  if (flag == "--profile-all-processes") {
    throw UsageError(
        "--profile-all-processes: layerprof traces only what it starts; give it the launcher, with "
        "--profile-child-processes");
  }
}

// How many words the flag at the front takes up, its value included.
size_t count_words_of_flag(const CLI::App& command, std::string_view word) {
  const auto takes_value = [&command](const std::string& flag) {
    refuse_if_unsupported(flag);
    const CLI::Option* const option = command.get_option_no_throw(flag);
    if (option == nullptr) {
      throw UsageError(fmt::format("there is no flag {}; see `layerprof cuda --help`", flag));
    }
    return option->get_items_expected_min() > 0;
  };
  if (word.starts_with("--")) {
    const size_t equals = word.find('=');
    return takes_value(std::string(word.substr(0, equals))) && equals == word.npos ? 2 : 1;
  }
  for (size_t place = 1; place < word.size(); ++place) {  // As in "-fo out" and "-oout".
    if (takes_value({'-', word[place]})) return place + 1 == word.size() ? 2 : 1;
  }
  return 1;
}

// Splits the words into our flags and the program's. All after the program's name belong to it.
std::pair<Words, Words> split_at_program(const CLI::App& command, const Words& words) {
  auto next = words.begin();
  while (next != words.end() && next->starts_with('-') && *next != "--" && *next != "-") {
    next +=
        std::min(static_cast<ptrdiff_t>(count_words_of_flag(command, *next)), words.end() - next);
  }
  const bool has_dashes = next != words.end() && *next == "--";
  return {{words.begin(), next}, {next + (has_dashes ? 1 : 0), words.end()}};
}

class CudaFlags {
 public:
  explicit CudaFlags(CLI::App& command) : command_(command) {
    add_recording_flags();
    add_table_flags();
    add_file_flags();
    presentation_ = add_presentation_flags(command);
    command.remove_option(command.get_option("--events"));
    command.get_option("--format")->description("One of layerprof's own reports, not nvprof's");
    command.get_option("--output")
        ->description(
            "Save instead of printing; the ending picks the format, by default the profile");
    for (const std::string_view flag : split(ignored_flags, ' ')) {
      const auto note = [this, flag](const std::string& value) {
        if (value == "off") return;
        result_.notes.push_back(fmt::format("{} does nothing in layerprof.", flag));
      };
      command.add_option_function<std::string>(std::string(flag), note)->group("");
    }
  }

  CudaCommand finish(Words program) && {
    app::CudaRequest& request = result_.request;
    if (program.empty() == request.import_path.empty()) {
      throw UsageError(program.empty()
                           ? "give a program to trace, as in `layerprof cuda ./app`, or -i FILE"
                           : "give a program or -i, not both");
    }
    request.trace.command = std::move(program);
    finish_recording();
    finish_layout();
    if (log_file_ == "%1") {
      request.log.is_standard_output = true;
    } else if (log_file_ != "%2") {
      request.log.file.emplace("--log-file", log_file_);
    }
    return std::move(result_);
  }

 private:
  bool has(const std::string& flag) const { return command_.count(flag) > 0; }

  CLI::Option* add_choice(const std::string& flag, std::string& choice, const Words& choices,
                          const std::string& help) {
    return command_.add_option(flag, choice, help)->check(CLI::IsMember(choices))->type_name("");
  }

  void add_switch(const std::string& flag, bool& is_on, const std::string& help) {
    const auto store = [&is_on](const std::string& value) { is_on = value == "on"; };
    command_.add_option_function<std::string>(flag, store, help)
        ->check(CLI::IsMember({"on", "off"}))
        ->type_name("");
  }

  void add_recording_flags() {
    cupti::Settings& settings = result_.request.trace.settings;
    command_.option_defaults()->group("Recording");
    add_choice("--profile-api-trace", api_trace_, {"none", "runtime", "driver", "all"},
               "Which calls to record; by default, all");
    command_.add_option("--trace", traced_, "Record only the GPU's work, or only calls")
        ->delimiter(',')
        ->allow_extra_args(false)
        ->check(CLI::IsMember({"gpu", "api"}))
        ->type_name("");
    add_switch("--profile-from-start", settings.from_start, "With off, wait for cudaProfilerStart");
    add_switch("--concurrent-kernels", settings.concurrent_kernels,
               "With off, kernels run one at a time");
    command_.add_flag("--profile-child-processes", settings.child_processes,
                      "Also trace what the program starts");
    command_
        .add_option("-t,--timeout", timeout_, "Stop the program this long after it starts CUDA")
        ->type_name("SECONDS");
    command_
        .add_option("--device-buffer-size", buffer_size_, "The size of CUPTI's buffers on the GPU")
        ->type_name("MB");
  }

  void add_table_flags() {
    command_.option_defaults()->group("nvprof's tables");
    command_.add_flag("-s,--print-summary", "A row for each kernel and call; the default");
    command_.add_flag("--print-gpu-summary", "Only the kernels, copies and fills");
    command_.add_flag("--print-api-summary", "Only the calls");
    command_.add_flag("--print-summary-per-gpu", "A table for each GPU");
    command_.add_flag("--print-gpu-trace", "A row for each launch, in order of time");
    command_.add_flag("--print-api-trace", "A row for each call, in order of time");
    command_.add_flag("--csv", result_.request.layout.csv, "Print the tables as CSV");
    add_choice("-u,--normalized-time-unit", unit_, unit_names,
               "One unit for all times, for each column, or for each value");
    add_switch("--demangling", result_.request.demangle,
               "With off, kernels keep their mangled names");
  }

  void add_file_flags() {
    app::CudaRequest& request = result_.request;
    command_.option_defaults()->group("Files");
    command_
        .add_option("-i,--import-profile", request.import_path, "Print a file that `show` can read")
        ->type_name("FILE");
    command_.add_option("--export-profile", exports_, "The same as -o")
        ->allow_extra_args(false)
        ->type_name("FILE");
    command_.add_flag("-f,--force-overwrite", request.overwrites, "Let -o replace a file");
    command_
        .add_option("--log-file", log_file_,
                    "Where to print; %1 is standard output, and %2, the default, standard error")
        ->type_name("FILE");
    command_.add_flag("--quiet", request.is_quiet, "Print nothing");
  }

  void finish_recording() {
    cupti::TraceRequest& trace = result_.request.trace;
    const auto is_traced = [this](const char* what) {
      return traced_.empty() || std::ranges::count(traced_, what) > 0;
    };
    const auto has_calls = [&](const char* api) {
      return is_traced("api") && (api_trace_ == "all" || api_trace_ == api);
    };
    trace.settings.gpu_work = is_traced("gpu");
    trace.settings.runtime_calls = has_calls("runtime");
    trace.settings.driver_calls = has_calls("driver");
    if (has("--timeout")) {
      const double seconds = parse_amount(timeout_, "--timeout", "seconds");
      trace.timeout = std::chrono::milliseconds(static_cast<int64_t>(seconds * 1000));
    }
    if (has("--device-buffer-size")) {
      const double megabytes = parse_amount(buffer_size_, "--device-buffer-size", "megabytes");
      trace.settings.device_buffer_bytes = static_cast<uint64_t>(megabytes * (1 << 20));
    }
  }

  void finish_layout() {
    app::CudaRequest& request = result_.request;
    const bool has_both = has("--print-summary");
    const bool has_summary = has_both || has("--print-gpu-summary") || has("--print-api-summary") ||
                             has("--print-summary-per-gpu");
    report::nvprof::Layout& layout = request.layout;
    layout.is_trace = has("--print-gpu-trace") || has("--print-api-trace");
    if (has_summary && layout.is_trace) throw UsageError("print a summary or a trace, not both");
    if (has_summary || layout.is_trace) {
      layout.gpu = has_both || has("--print-gpu-summary") || has("--print-gpu-trace");
      layout.api = has_both || has("--print-api-summary") || has("--print-api-trace");
    }
    layout.per_gpu = has("--print-summary-per-gpu");
    layout.unit = static_cast<TimeUnit>(std::ranges::find(unit_names, unit_) - unit_names.begin());

    const Presentation presentation = presentation_();
    request.options = presentation.options;
    for (const std::string& name : exports_) request.outputs.emplace_back("-o", name);
    for (const auto& file : presentation.files) request.outputs.emplace_back("-o", file.string());
    for (const char* const flag : {"--format", "--view", "--depth", "--all", "--top", "--sort",
                                   "--filter", "--group-by-shape"}) {
      if (!has(flag)) continue;
      if (has_summary || layout.is_trace || layout.csv || has("--normalized-time-unit")) {
        throw UsageError(
            fmt::format("{} is for layerprof's own report, and --print-…, --csv and -u are for "
                        "nvprof's tables; choose one",
                        flag));
      }
      request.own_layout = {presentation.format};
    }
    request.prints_report = request.outputs.empty() || has_summary || layout.is_trace;
  }

  // In the order of TimeUnit.
  inline static const Words unit_names = {"ns", "us", "ms", "s", "col", "auto"};

  CLI::App& command_;
  CudaCommand result_;
  std::function<Presentation()> presentation_;
  std::string api_trace_ = "all";
  Words traced_;
  std::string timeout_;
  std::string buffer_size_;
  std::string unit_ = "auto";
  Words exports_;
  std::string log_file_ = "%2";
};

}  // namespace

std::variant<PrintCommand, CudaCommand> parse_cuda_arguments(const Words& words) {
  CLI::App command("Traces any CUDA program, and prints nvprof's tables to standard error.",
                   "layerprof cuda");
  command.set_version_flag("-V,--version", "layerprof " LAYERPROF_VERSION);
  set_help(command,
           {.usage = "cuda [FLAGS] [--] PROGRAM [ARGUMENTS]",
            .main_flags = {"--profile-child-processes", "--print-gpu-trace", "--csv",
                           "--import-profile", "--log-file", "--view", "--output"},
            .note = "In file names %p is the process id, %h the host, and %q{NAME} a variable.",
            .examples = {
                "layerprof cuda python train.py",
                "layerprof cuda --print-gpu-trace --csv --log-file trace.csv ./app",
                "layerprof cuda --profile-child-processes -o process-%p.lprof python train.py"}});
  CudaFlags flags(command);

  auto [own_words, program] = split_at_program(command, words);
  if (auto answer = parse_words(command, std::move(own_words))) return *answer;
  return std::move(flags).finish(std::move(program));
}

}  // namespace layerprof::cli
