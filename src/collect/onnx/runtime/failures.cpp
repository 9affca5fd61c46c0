#include "collect/onnx/runtime/failures.h"

#include <fmt/format.h>

#include <optional>
#include <utility>

#include "collect/runner/runner.h"

namespace layerprof::collect {
namespace {

using Cause = RuntimeError::Cause;

// Throws if it is the machine that failed, whatever the runtime was doing at the time.
void blame_machine(const RuntimeError& error) {
  if (error.cause == Cause::gpu) {
    throw Error(fmt::format(
        "the GPU, its driver or its libraries failed: {}; check nvidia-smi and the provider's "
        "installation",
        error.what()));
  }
  if (error.cause == Cause::system) {
    throw Error(
        fmt::format("the system refused ONNX Runtime a thread, a file or a library: {}; check "
                    "permissions, free space and `ulimit -a`",
                    error.what()));
  }
}

bool works_with(const SessionConfig& config, const Retry& retry) {
  try {
    retry(config);
    return true;
  } catch (const RuntimeError&) {
    return false;
  }
}

// Advice that names the setting without which the step works, if there is one.
std::optional<std::string> blame_setting(SessionConfig config, const Retry& retry) {
  if (!config.options.empty()) {
    config.options.clear();
    if (works_with(config, retry)) return "it works without --session-option, so check that";
  }
  if (!config.provider.is_cpu()) {
    const Provider provider = std::exchange(config.provider, {});
    if (works_with(config, retry)) {
      return fmt::format(
          "it works with --backend ort, so the fault is in {} or its options",
          provider.is_native() ? "the native engine" : "the " + provider.name + " provider");
    }
  }
  return std::nullopt;
}

std::optional<std::string> advice_on_loading(Cause cause) {
  switch (cause) {
    case Cause::out_of_memory:
      return "free some memory, or use a larger machine";
    case Cause::out_of_gpu_memory:
      return "free some of the GPU's memory, or use a larger GPU";
    case Cause::model_too_new:
      return "install a newer onnxruntime beside layerprof, or export with an older opset";
    case Cause::no_deform_conv:
      return "use --backend native alone, or install onnxruntime 1.26 or later beside layerprof";
    case Cause::unknown_operator:
      return "the operator is not supported: give its library with --custom-ops, or install a "
             "newer onnxruntime beside layerprof";
    case Cause::weights_elsewhere:
      return "copy the model and its external data into one folder, as plain files";
    default:
      return std::nullopt;
  }
}

}  // namespace

void explain_load_failure(const RuntimeError& error, const Runtime& runtime, const Model& model,
                          const SessionConfig& config, const Retry& retry) {
  blame_machine(error);
  std::optional<std::string> advice = advice_on_loading(error.cause);
  if (!advice) advice = blame_setting(config, retry);
  throw Error(fmt::format(
      "ONNX Runtime {} cannot load {}: {}; {}", runtime.version(), model.name(), error.what(),
      advice.value_or("check the model with onnx.checker, and export it again")));
}

void explain_run_failure(const RuntimeError& error, const SessionConfig& config,
                         std::string_view remedy, const Retry& retry) {
  blame_machine(error);
  if (error.cause == Cause::out_of_memory || error.cause == Cause::out_of_gpu_memory) {
    throw CaseError(fmt::format("it does not fit in {}memory ({}); try a smaller shape or batch",
                                error.cause == Cause::out_of_memory ? "" : "the GPU's ",
                                error.what()));
  }
  if (const std::optional<std::string> advice = blame_setting(config, retry)) {
    throw CaseError(fmt::format("the run failed ({}); {}", error.what(), *advice));
  }
  throw CaseError(fmt::format("the model rejects it ({}); {}", error.what(), remedy));
}

}  // namespace layerprof::collect
