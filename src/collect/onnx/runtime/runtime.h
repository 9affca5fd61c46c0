// ONNX Runtime, loaded at run time so that it can be the one that the user deploys.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "collect/onnx/runtime/runtime_error.h"

struct OrtAllocator;
struct OrtApi;
struct OrtEnv;
struct OrtStatus;

namespace layerprof::collect {

// Owns an object of the C API.
template <typename Object>
using Owned = std::unique_ptr<Object, void (*)(Object*)>;

class Runtime {
 public:
  // Loads LAYERPROF_ORT_LIBRARY if that is set, and otherwise the copy that comes with layerprof.
  // Throws Error if the library is missing or too old; it never falls back to another.
  static Runtime load();

  const std::string& version() const { return version_; }
  // Whether it came before version 1.<minor_version>.
  bool is_older_than(int minor_version) const;
  const std::string& library_path() const { return library_path_; }
  // As the runtime names them: "CPUExecutionProvider".
  std::vector<std::string> providers() const;

  const OrtApi& api() const { return *api_; }
  OrtEnv& environment() const { return *environment_; }
  OrtAllocator& default_allocator() const;
  // Frees the status, and throws RuntimeError if it is a failure.
  void check(OrtStatus* status) const;

 private:
  Runtime() = default;

  const OrtApi* api_ = nullptr;
  std::shared_ptr<OrtEnv> environment_;
  std::string version_;
  std::string library_path_;
};

}  // namespace layerprof::collect
