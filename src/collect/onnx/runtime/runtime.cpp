#include "collect/onnx/runtime/runtime.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <onnxruntime_c_api.h>

#include <algorithm>
#include <filesystem>

#include "ort_plugin/private_api.h"
#include "platform/environment.h"
#include "platform/text.h"

namespace layerprof::collect {
namespace {

// The oldest C API with all that profiling calls. Version n came with ONNX Runtime 1.n.
constexpr int api_version = 16;
constexpr const char* library_variable = "LAYERPROF_ORT_LIBRARY";
constexpr const char* bundled_library = "libonnxruntime.so.1";  // Found through our RPATH.

// Every error comes back as a status too, and we report it once.
void discard_log(void*, OrtLoggingLevel, const char*, const char*, const char*, const char*) {}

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

}  // namespace

std::string tidy_runtime_message(std::string message) {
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
  // The runtime's name for a group of the engine's is a hash, and the engine says what is at fault.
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

Runtime Runtime::load() {
  const std::optional<std::string> chosen = environment_variable(library_variable);
  const std::string name = chosen.value_or(bundled_library);
  const std::string way_out =
      chosen ? fmt::format(
                   "point {} at a libonnxruntime.so of version 1.{} or later, or set it "
                   "to nothing to use the copy that comes with layerprof",
                   library_variable, api_version)
             : "install layerprof again";

  // Never unloaded: the runtime's threads and static objects last until the process ends.
  void* const library = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    throw Error(fmt::format("cannot load ONNX Runtime ({}); {}", dlerror(), way_out));
  }
  void* const entry = dlsym(library, "OrtGetApiBase");
  if (entry == nullptr) throw Error(fmt::format("{} is not ONNX Runtime; {}", name, way_out));
  const OrtApiBase& base = *reinterpret_cast<decltype(&OrtGetApiBase)>(entry)();

  Runtime runtime;
  runtime.version_ = base.GetVersionString();
  // Asking an old runtime for a newer API makes it print a complaint of its own.
  const bool is_too_old = runtime.version_.starts_with("1.") &&
                          number_after(runtime.version_, "1.").value_or(0) < api_version;
  runtime.api_ = is_too_old ? nullptr : base.GetApi(api_version);
  if (runtime.api_ == nullptr) {
    throw Error(fmt::format("{} is ONNX Runtime {}, which is too old; {}", name, runtime.version_,
                            way_out));
  }
  Dl_info place = {};
  dladdr(entry, &place);
  runtime.library_path_ = std::filesystem::path(place.dli_fname).lexically_normal();

  OrtEnv* environment = nullptr;
  runtime.check(runtime.api_->CreateEnvWithCustomLogger(
      discard_log, nullptr, ORT_LOGGING_LEVEL_FATAL, "layerprof", &environment));
  runtime.environment_.reset(environment, runtime.api_->ReleaseEnv);
  runtime.check(runtime.api_->DisableTelemetryEvents(environment));
  return runtime;
}

std::vector<std::string> Runtime::providers() const {
  char** names = nullptr;
  int count = 0;
  check(api_->GetAvailableProviders(&names, &count));
  std::vector<std::string> providers(names, names + count);
  check(api_->ReleaseAvailableProviders(names, count));
  return providers;
}

void Runtime::check(OrtStatus* status) const {
  if (status == nullptr) return;
  const Owned<OrtStatus> owned(status, api_->ReleaseStatus);
  throw RuntimeError(tidy_runtime_message(api_->GetErrorMessage(status)));
}

}  // namespace layerprof::collect
