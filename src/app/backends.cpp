#include "app/backends.h"

#include <fmt/format.h>

#include <filesystem>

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

}  // namespace

collect::SessionConfig configure_backend(const collect::Runtime& runtime, const std::string& name,
                                         const BackendOptions& options) {
  constexpr std::string_view provider_prefix = "ort:";
  collect::SessionConfig config{.threads = options.threads.value_or(detect_processor().cores),
                                .fuse = options.fuse,
                                .options = options.session_options};
  if (name.starts_with(provider_prefix)) {
    config.provider.name = collect::find_provider(runtime, name.substr(provider_prefix.size()));
  } else if (name != "ort") {
    throw UsageError(fmt::format(
        "--backend {}: there is no such back end; use ort, or ort:PROVIDER as in ort:cuda", name));
  }
  config.provider.options = options.provider_options;
  apply_precision(options.precision, config.provider);
  for (const std::string& library : options.custom_op_libraries) {
    // The loader would not look for a bare file name in the working folder.
    config.custom_op_libraries.push_back(
        std::filesystem::exists(library) ? std::filesystem::absolute(library).string() : library);
  }
  return config;
}

}  // namespace layerprof::app
