// Our own execution provider, loaded into the runtime that the program drives.
#pragma once

#include <exception>
#include <filesystem>
#include <functional>
#include <span>
#include <string_view>

#include "collect/onnx/runtime/providers.h"
#include "collect/onnx/runtime/runtime.h"
#include "engine/plan.h"
#include "ort_plugin/private_api.h"

struct OrtEpDevice;

namespace layerprof::collect {

// The folder that holds the plugin and its GPU library.
std::filesystem::path library_folder();

// Registers the plugin with the runtime, unless that has been done. Throws Error if the runtime is
// too old, or the library is missing.
const OrtEpDevice* load_plugin(const Runtime& runtime);

void append_plugin(const Runtime& runtime, std::span<const char* const> keys,
                   std::span<const char* const> values, OrtSessionOptions& options);

// The GPU or its driver has failed. The model is not to blame.
class GpuError : public Error {
 public:
  using Error::Error;
};

// The GPU has no room for this shape. A smaller one may still run.
class GpuOutOfMemory : public Error {
 public:
  using Error::Error;
};

// Receives the plugin's warnings, steps and failures from the sessions that it watches. It must
// outlive them.
class PluginSink {
 public:
  using OnWarning = std::function<void(std::string_view)>;
  using OnRun = std::function<void(const ort_plugin::GroupRun&)>;

  // Without `on_run`, the engine does not time its steps. With `precisions`, each run follows what
  // they are at its start.
  PluginSink(const Runtime& runtime, OnWarning on_warning, OnRun on_run = {},
             const engine::Precisions* precisions = nullptr);
  PluginSink(const PluginSink&) = delete;
  PluginSink& operator=(const PluginSink&) = delete;
  ~PluginSink();

  // For sessions that are opened with `provider` from now on.
  void watch(Provider& provider) const;

  // An exception cannot pass through the runtime, so it is kept and thrown here, once. That is what
  // a listener threw, or the cause of the plugin's own failure: GpuError, GpuOutOfMemory, or
  // std::bad_alloc for the host's memory. Call it after the runtime has reported an error.
  void check();

 private:
  template <typename Action>
  static void guard(void* sink, const Action& action) noexcept;

  OnWarning on_warning_;
  OnRun on_run_;
  const engine::Precisions* precisions_;
  const ort_plugin::PrivateApi* api_ = nullptr;
  uint64_t token_ = 0;
  std::exception_ptr failure_;
};

}  // namespace layerprof::collect
