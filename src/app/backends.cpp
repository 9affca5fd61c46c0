#include "app/backends.h"

#include <fmt/format.h>

#include <filesystem>

#include "collect/onnx/plugin.h"
#include "platform/files.h"
#include "platform/processor.h"

namespace layerprof::app {
namespace {

void apply_precision(const std::string& precision, collect::Provider& provider) {
  if (precision.empty()) return;
  if (provider.name == "CUDA" && precision != "fp16") {
    provider.options.emplace("use_tf32", precision == "tf32" ? "1" : "0");
  } else if (provider.name == "Tensorrt" && precision == "fp16") {
    provider.options.emplace("trt_fp16_enable", "1");
  } else if (precision != "fp32") {
    throw UsageError(
        fmt::format("--precision {}: the {} provider computes in the model's own "
                    "types; convert the model, or leave the flag out",
                    precision, provider.name));
  }
}

void configure_engine(const collect::Runtime& runtime, const BackendOptions& options,
                      collect::SessionConfig& config) {
  collect::load_plugin(runtime);
  config.provider.options["threads"] = std::to_string(config.threads);
  config.provider.options.emplace("fuse", options.fuse ? "1" : "0");
  // The engine needs its weights as constants, which takes the runtime's constant folding.
  config.basic_only = !options.fuse;
  if (options.plan.empty()) return;
  read_file(options.plan);  // If it cannot be, that is said here and not blamed on the model.
  config.provider.options["plan"] = options.plan;
}

}  // namespace

collect::SessionConfig configure_backend(const collect::Runtime& runtime, const std::string& name,
                                         const BackendOptions& options) {
  constexpr std::string_view provider_prefix = "ort:";
  collect::SessionConfig config{.threads = options.threads.value_or(detect_processor().cores),
                                .fuse = options.fuse,
                                .options = options.session_options};
  if (name.starts_with(provider_prefix)) {
    config.provider.name = collect::find_provider(runtime, name.substr(provider_prefix.size()));
  } else if (name == "native") {
    config.provider.name = collect::native_provider;
  } else if (name != "ort") {
    throw UsageError(fmt::format(
        "--backend {}: there is no such back end; use ort, native, or ort:PROVIDER as in ort:cuda",
        name));
  }
  config.provider.options = options.provider_options;
  apply_precision(options.precision, config.provider);
  if (config.provider.is_native()) configure_engine(runtime, options, config);
  for (const std::string& library : options.custom_op_libraries) {
    // The loader would not look for a bare file name in the working folder.
    config.custom_op_libraries.push_back(
        std::filesystem::exists(library) ? std::filesystem::absolute(library).string() : library);
  }
  return config;
}

}  // namespace layerprof::app
