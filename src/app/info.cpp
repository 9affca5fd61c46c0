#include "app/info.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <filesystem>

#include "app/ceilings_cache.h"
#include "collect/cupti/library.h"
#include "collect/onnx/plugin/plugin.h"
#include "collect/onnx/runtime/runtime.h"
#include "engine/gpu.h"
#include "measure/peak_loops.h"
#include "platform/files.h"
#include "platform/processor.h"
#include "platform/text.h"
#include "profile/json_writer.h"

namespace layerprof::app {
namespace {

struct Machine {
  Processor processor = detect_processor();
  int threads = 1;
  MachineCeilings measured;
  std::optional<std::string> runtime_version;
  std::optional<std::string> runtime_library;
  std::optional<std::string> runtime_error;
  std::vector<std::string> providers;
  std::vector<std::string> gpus;
  std::optional<std::string> cupti_library;
  std::optional<std::string> cupti_error;
  std::unique_ptr<engine::Gpu> engine_gpu;
  std::optional<std::string> engine_gpu_error;
};

// NVIDIA's driver lists them here, so it need not be loaded.
std::vector<std::string> find_gpus() {
  constexpr std::string_view label = "Model:";
  std::vector<std::string> gpus;
  std::error_code ignored;
  for (const auto& gpu : std::filesystem::directory_iterator("/proc/driver/nvidia/gpus", ignored)) {
    const std::string listing = try_read_file(gpu.path() / "information").value_or("");
    for (const std::string_view line : split(listing, '\n')) {
      if (line.starts_with(label)) gpus.emplace_back(trim(line.substr(label.size())));
    }
  }
  return gpus;
}

void find_cupti(Machine& machine) {
  for (const std::string& name : cupti::find_libraries()) {
    std::string problem;
    if (const auto library = cupti::load_library(name, problem)) {
      machine.cupti_library = std::filesystem::path(library->path).lexically_normal();
      machine.cupti_error.reset();
      return;
    }
    if (!machine.cupti_error && !problem.empty()) machine.cupti_error = problem;
  }
}

Machine inspect_machine(const InfoRequest& request) {
  Machine machine{.gpus = find_gpus()};
  machine.threads =
      std::min(request.threads.value_or(machine.processor.cores), machine.processor.cores);
  machine.measured = machine_ceilings(machine.threads, request.measure_again);
  try {
    const collect::Runtime runtime = collect::Runtime::load();
    machine.runtime_version = runtime.version();
    machine.runtime_library = runtime.library_path();
    machine.providers = runtime.providers();
  } catch (const Error& error) {
    machine.runtime_error = error.what();
  }
  find_cupti(machine);
  try {
    machine.engine_gpu = engine::open_gpu(collect::library_folder(), {});
  } catch (const Error& error) {
    machine.engine_gpu_error = error.what();
  }
  return machine;
}

std::string to_text(const Machine& machine) {
  const profile::Ceilings& ceilings = machine.measured.ceilings;
  std::string text;
  const auto line = [&text](std::string_view label, const std::string& value) {
    text += fmt::format("{:<14}{}\n", label, value);
  };
  line("Processor",
       fmt::format("{}, {}, {} available", machine.processor.name, measure::instruction_set(),
                   counted(machine.processor.cores, "core")));
  line("Arithmetic",
       fmt::format("{:.0f} GFLOP/s in float32, {:.0f} GOP/s in int8, on {}", ceilings.gflops,
                   ceilings.int8_gops, counted(machine.threads, "thread")));
  line("Bandwidth",
       fmt::format("{:.1f} GB/s from memory", ceilings.bandwidths.back().gbytes_per_s));
  for (size_t level = ceilings.bandwidths.size() - 1; level-- > 0;) {
    const profile::Bandwidth& cache = ceilings.bandwidths[level];
    line("", fmt::format("{:.0f} GB/s from {} of cache", cache.gbytes_per_s,
                         format_bytes(static_cast<double>(cache.working_set_bytes))));
  }
  if (machine.measured.was_disturbed) {
    line("",
         "Threads kept losing their cores, so these may be too low, and will be measured again.");
  }
  if (machine.runtime_error) {
    line("ONNX Runtime", *machine.runtime_error);
  } else {
    line("ONNX Runtime",
         fmt::format("{}, from {}", *machine.runtime_version, *machine.runtime_library));
    line("Providers", fmt::format("{}", fmt::join(machine.providers, ", ")));
  }
  line("NVIDIA GPUs",
       machine.gpus.empty() ? "none" : fmt::format("{}", fmt::join(machine.gpus, ", ")));
  line("CUPTI", machine.cupti_library.value_or(machine.cupti_error.value_or("none")));
  line("native:cuda", machine.engine_gpu
                          ? fmt::format("{}, with {}", machine.engine_gpu->name(),
                                        counted(std::ssize(machine.engine_gpu->kernel_names()),
                                                "tensor-core kernel"))
                          : *machine.engine_gpu_error);
  return text;
}

std::string to_json(const Machine& machine) {
  const profile::Ceilings& ceilings = machine.measured.ceilings;
  profile::JsonWriter json;
  json.begin_object();
  json.key("processor").value(machine.processor.name);
  json.key("instruction_set").value(measure::instruction_set());
  json.key("cores").value(machine.processor.cores);
  json.key("threads").value(machine.threads);
  json.key("ceilings").begin_object();
  json.key("gflops").value(ceilings.gflops);
  json.key("gbytes_per_s").value(ceilings.bandwidths.back().gbytes_per_s);
  json.key("int8_gops").value(ceilings.int8_gops);
  json.key("disturbed").value(machine.measured.was_disturbed);
  json.end_object();
  json.key("onnxruntime").begin_object();
  json.key("version").value(machine.runtime_version);
  json.key("library").value(machine.runtime_library);
  json.key("providers").value(machine.providers);
  json.key("error").value(machine.runtime_error);
  json.end_object();
  json.key("gpus").value(machine.gpus);
  json.key("cupti").begin_object();
  json.key("library").value(machine.cupti_library);
  json.key("error").value(machine.cupti_error);
  json.end_object();
  const engine::Gpu* const gpu = machine.engine_gpu.get();
  json.key("native_cuda").begin_object();
  json.key("device").value(gpu != nullptr ? std::optional(gpu->name()) : std::nullopt);
  json.key("kernels").value(gpu != nullptr ? gpu->kernel_names() : std::vector<std::string>());
  json.key("error").value(machine.engine_gpu_error);
  json.end_object();
  json.end_object();
  json.end_line();
  return json.text();
}

}  // namespace

std::string describe_machine(const InfoRequest& request) {
  const Machine machine = inspect_machine(request);
  return request.as_json ? to_json(machine) : to_text(machine);
}

}  // namespace layerprof::app
