#include "collect/onnx/runtime/runtime_error.h"

#include <fmt/format.h>

#include <algorithm>
#include <string>

#include "ort_plugin/private_api.h"
#include "platform/text.h"

namespace layerprof::collect {
namespace {

using Cause = RuntimeError::Cause;

// The first phrase that a message contains gives its cause.
constexpr std::pair<std::string_view, Cause> phrases[] = {
    {"contains compiled nodes", Cause::compiled_nodes},
    {"escapes model directory", Cause::weights_elsewhere},
    {"path not allowed for external data", Cause::weights_elsewhere},

    {"CUDA failure 2:", Cause::out_of_gpu_memory},
    {"HIP failure 2:", Cause::out_of_gpu_memory},
    {"cudaErrorMemoryAllocation", Cause::out_of_gpu_memory},
    {"_STATUS_ALLOC_FAILED", Cause::out_of_gpu_memory},
    {"Failed to allocate", Cause::out_of_memory},
    {"bad_alloc", Cause::out_of_memory},
    {"out of memory", Cause::out_of_memory},

    // A GPU's library refuses these sizes, and may well take others.
    {"_STATUS_BAD_PARAM", Cause::unknown},
    {"_STATUS_NOT_SUPPORTED", Cause::unknown},
    {"invalid configuration argument", Cause::unknown},
    {"CUDA failure", Cause::gpu},
    {"CUDA error", Cause::gpu},
    {"CUDNN failure", Cause::gpu},
    {"CUDNN_FE failure", Cause::gpu},
    {"CUBLAS failure", Cause::gpu},
    {"CUFFT failure", Cause::gpu},
    {"CURAND failure", Cause::gpu},
    {"NCCL failure", Cause::gpu},
    {"HIP failure", Cause::gpu},
    {"MIOPEN failure", Cause::gpu},
    {"ROCBLAS failure", Cause::gpu},

    {"pthread_create failed", Cause::system},
    {"system error number", Cause::system},
    {"Resource temporarily unavailable", Cause::system},
    {"Too many open files", Cause::system},
    {"No space left on device", Cause::system},
    {"Permission denied", Cause::system},
    {"Input/output error", Cause::system},
    {"Failed to load library", Cause::system},
    {"Cannot allocate memory", Cause::out_of_memory},

    {"implementation for DeformConv", Cause::no_deform_conv},
    {"not a registered", Cause::unknown_operator},
    {"No Op registered", Cause::unknown_operator},
    {"Could not find an implementation", Cause::unknown_operator},
    {"Unsupported model IR version", Cause::model_too_new},
    {"official support", Cause::model_too_new},
    {"official released onnx opset", Cause::model_too_new},
};

Cause find_cause(std::string_view message) {
  // What comes before this names a node, and the user's names tell nothing of the cause.
  const size_t detail = message.rfind("Status Message: ");
  if (detail != std::string_view::npos) message.remove_prefix(detail);
  for (const auto& [phrase, cause] : phrases) {
    if (contains(message, phrase)) return cause;
  }
  return Cause::unknown;
}

// The end of the C++ signature that starts at `start`, template arguments and all.
size_t end_of_signature(const std::string& message, size_t start) {
  size_t end = message.find('(', start);
  if (end == std::string::npos || !contains(message.substr(start, end - start), "::")) return start;
  for (int depth = 0; end < message.size(); ++end) {
    if (message[end] == '(' || message[end] == '[') ++depth;
    if (message[end] == ')' || message[end] == ']') --depth;
    const std::string_view rest = std::string_view(message).substr(end);
    if (depth == 0 && rest.starts_with(' ') && !rest.starts_with(" const ") &&
        !rest.starts_with(" [with")) {
      break;
    }
  }
  return end;
}

std::string tidy_message(std::string message) {
  // "/src/reshape_helper.h:45 onnxruntime::Helper::Helper(const Shape&) size == n was false. ..."
  for (const std::string_view ending : {".cc:", ".h:", ".cpp:"}) {
    for (size_t place = 0; (place = message.find(ending, place)) != std::string::npos;) {
      const size_t digits = place + ending.size();
      const size_t after =
          std::min(message.find_first_not_of("0123456789", digits), message.size());
      if (after == digits) {
        place = digits;
        continue;
      }
      place = message.find_last_of(" \n", place) + 1;
      message.erase(place, end_of_signature(message, after) - place);
    }
  }
  // The runtime names the engine's subgraphs by a hash. The engine's own message is more useful.
  const size_t group = message.find(fmt::format("running {}_", ort_plugin::provider_name));
  const size_t cause = message.find("Status Message: ", group);
  if (cause != std::string::npos) message.erase(0, cause);
  for (const std::string_view noise :
       {"[ONNXRuntimeError] : ", "Non-zero status code returned while running ",
        "Status Message: "}) {
    for (size_t place = 0; (place = message.find(noise, place)) != std::string::npos;) {
      message.erase(place, noise.size());
    }
  }
  std::ranges::replace(message, '\n', ' ');
  const auto repeated_blanks = std::ranges::unique(
      message, [](char first, char second) { return first == ' ' && second == ' '; });
  message.erase(repeated_blanks.begin(), repeated_blanks.end());
  message.erase(message.find_last_not_of(". ") + 1);
  return std::string(trim(message));
}

}  // namespace

RuntimeError::RuntimeError(std::string_view runtime_message)
    : Error(tidy_message(std::string(runtime_message))), cause(find_cause(runtime_message)) {}

}  // namespace layerprof::collect
