// ONNX Runtime, loaded at run time so that it can be the one that the user deploys.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "platform/error.h"

struct OrtApi;
struct OrtEnv;
struct OrtStatus;

namespace layerprof::collect {

// A failure inside ONNX Runtime, in its words less its source locations.
class RuntimeError : public Error {
 public:
  using Error::Error;
};

// Owns an object of the C API.
template <typename Object>
using Owned = std::unique_ptr<Object, void (*)(Object*)>;

class Runtime {
 public:
  // Loads LAYERPROF_ORT_LIBRARY if that is set, and otherwise the copy that comes with layerprof.
  // Throws Error if the library is missing or too old; it never falls back to another.
  static Runtime load();

  const std::string& version() const { return version_; }
  const std::string& library_path() const { return library_path_; }
  // As the runtime names them: "CPUExecutionProvider".
  std::vector<std::string> providers() const;

  const OrtApi& api() const { return *api_; }
  OrtEnv& environment() const { return *environment_; }
  // Frees the status, and throws RuntimeError if it is a failure.
  void check(OrtStatus* status) const;

 private:
  Runtime() = default;

  const OrtApi* api_ = nullptr;
  std::shared_ptr<OrtEnv> environment_;
  std::string version_;
  std::string library_path_;
};

// Takes the C++ file names and signatures out of one of the runtime's messages.
std::string tidy_runtime_message(std::string message);

}  // namespace layerprof::collect
