#include "app/backends.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "collect/onnx/plugin/plugin.h"
#include "platform/files.h"
#include "platform/processor.h"

namespace layerprof::app {
namespace {

constexpr std::string_view engine_prefix = "native:";

void apply_precision(const std::string& precision, collect::Provider& provider) {
  if (precision.empty()) return;
  if (provider.is_native_gpu()) {
    provider.options.emplace("precision", precision);
  } else if (provider.name == "CUDA" && precision != "fp16") {
    provider.options.emplace("use_tf32", precision == "tf32" ? "1" : "0");
  } else if (provider.name == "Tensorrt" && precision == "fp16") {
    provider.options.emplace("trt_fp16_enable", "1");
  } else if (precision != "fp32") {
    throw UsageError(fmt::format(
        "--precision {}: the {} provider computes in the model's own types; convert the model, use "
        "--backend native:cuda, or leave the flag out",
        precision, provider.name));
  }
}

// The plugin opens the GPU again later. Opening it here gives a clear error before any model loads.
void open_gpu(Backend& backend) {
  auto& options = backend.config.provider.options;
  engine::GpuRequest request;
  try {
    request = engine::parse_gpu_request(options["device"], options["precision"]);
  } catch (const Error& error) {
    throw UsageError(error.what());
  }
  backend.gpu = engine::open_gpu(collect::library_folder(), request);
  backend.gpu_index = request.index;
}

void configure_engine(const collect::Runtime& runtime, const BackendOptions& options,
                      collect::SessionConfig& config) {
  collect::load_plugin(runtime);
  config.provider.options["threads"] = std::to_string(config.threads);
  config.provider.options.emplace("fuse", options.fuse ? "1" : "0");
  // The engine needs its weights as constants, which takes the runtime's constant folding.
  config.basic_only = !options.fuse;
  if (options.plan.empty()) return;
  read_file(options.plan);  // Throws now if it is unreadable, before any model loads.
  config.provider.options["plan"] = options.plan;
}

collect::SessionConfig configure_session(const collect::Runtime& runtime, const std::string& name,
                                         const BackendOptions& options) {
  constexpr std::string_view provider_prefix = "ort:";
  collect::SessionConfig config{.threads = options.threads.value_or(available_cores()),
                                .fuse = options.fuse,
                                .options = options.session_options};
  config.provider.options = options.provider_options;
  if (name.starts_with(provider_prefix)) {
    config.provider.name = collect::find_provider(runtime, name.substr(provider_prefix.size()));
  } else if (names_engine(name)) {
    config.provider.name = collect::native_provider;
    if (name != "native") config.provider.options["device"] = name.substr(engine_prefix.size());
  } else if (name != "ort") {
    throw UsageError(
        fmt::format("--backend {}: there is no such back end; use ort, native, native:cuda, or "
                    "ort:PROVIDER as in ort:cuda",
                    name));
  }
  if (config.provider.is_native()) configure_engine(runtime, options, config);
  for (const std::string& library : options.custom_op_libraries) {
    // The loader would not look for a bare file name in the working folder.
    config.custom_op_libraries.push_back(
        std::filesystem::exists(library) ? std::filesystem::absolute(library).string() : library);
  }
  return config;
}

}  // namespace

bool names_engine(std::string_view backend) {
  return backend == "native" || backend.starts_with(engine_prefix);
}

std::vector<Backend> configure_backends(const collect::Runtime& runtime,
                                        std::span<const std::string> names,
                                        const BackendOptions& options) {
  std::vector<Backend> backends;
  for (const std::string& name : names)
    backends.push_back({configure_session(runtime, name, options)});
  const auto count = [&](bool (collect::Provider::*is_such)() const) {
    return std::ranges::count_if(backends, is_such, [](const Backend& backend) -> const auto& {
      return backend.config.provider;
    });
  };
  if (!options.provider_options.empty() && count(&collect::Provider::is_cpu) == std::ssize(names)) {
    throw UsageError("the CPU provider takes no --provider-option; did you mean --session-option?");
  }
  if (!options.plan.empty() && count(&collect::Provider::is_native) == 0) {
    throw UsageError("--plan is for the native engine; add --backend native");
  }
  // If there is a GPU, --precision is for it alone: a back end on the CPU is the float32 baseline.
  const bool has_device = count(&collect::Provider::is_on_device) > 0;
  for (Backend& backend : backends) {
    collect::Provider& provider = backend.config.provider;
    if (provider.is_on_device() || !has_device) apply_precision(options.precision, provider);
    if (provider.is_native_gpu()) open_gpu(backend);
  }
  return backends;
}

}  // namespace layerprof::app
