// Our own execution provider, loaded into the runtime that the program drives.
#pragma once

#include <exception>
#include <filesystem>
#include <functional>
#include <span>
#include <string_view>

#include "collect/onnx/runtime/providers.h"
#include "collect/onnx/runtime/runtime.h"
#include "ort_plugin/private_api.h"

struct OrtEpDevice;

namespace layerprof::collect {

// Where the plugin lies, and the library of its GPU back end.
std::filesystem::path library_folder();

// Registers it with the runtime, unless that has been done. Throws Error if the runtime is too old,
// or the library is missing.
const OrtEpDevice* load_plugin(const Runtime& runtime);

void append_plugin(const Runtime& runtime, std::span<const char* const> keys,
                   std::span<const char* const> values, OrtSessionOptions& options);

// Hears from the plugin in the sessions that it watches, all of which it must outlive.
class PluginSink {
 public:
  using OnWarning = std::function<void(std::string_view)>;
  using OnRun = std::function<void(const ort_plugin::GroupRun&)>;

  // Without `on_run`, the engine does not time its steps.
  PluginSink(const Runtime& runtime, OnWarning on_warning, OnRun on_run = {});
  PluginSink(const PluginSink&) = delete;
  PluginSink& operator=(const PluginSink&) = delete;
  ~PluginSink();

  // For sessions that are opened with `provider` from now on.
  void watch(Provider& provider) const;

  // An exception cannot pass through the runtime, so what a listener threw is thrown here.
  void check();

 private:
  template <typename Action>
  static void guard(void* sink, const Action& action) noexcept;

  OnWarning on_warning_;
  OnRun on_run_;
  const ort_plugin::PrivateApi* api_ = nullptr;
  uint64_t token_ = 0;
  std::exception_ptr failure_;
};

}  // namespace layerprof::collect
