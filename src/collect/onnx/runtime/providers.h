// Chooses the execution provider that a session runs on.
#pragma once

#include <map>
#include <string>

#include "collect/onnx/runtime/runtime.h"

struct OrtSessionOptions;

namespace layerprof::collect {

inline constexpr const char* native_provider = "Layerprof";

struct Provider {
  std::string name = "CPU";  // As the runtime has it, without "ExecutionProvider".
  std::map<std::string, std::string> options;

  bool is_cpu() const { return name == "CPU"; }
  // Our own engine, through the plugin.
  bool is_native() const { return name == native_provider; }
  bool is_native_gpu() const;
  bool is_on_device() const { return is_native_gpu() || is_asynchronous(); }
  // Whether a node returns as soon as it has queued its work on a device.
  bool is_asynchronous() const;
  // Whether that device is driven through CUDA, so that CUPTI sees the work.
  bool uses_cuda() const;
};

// "cuda" and "CUDAExecutionProvider" both give "CUDA". Throws Error if the runtime lacks it.
std::string find_provider(const Runtime& runtime, const std::string& typed_name);

void append_provider(const Runtime& runtime, const Provider& provider, OrtSessionOptions& options);

}  // namespace layerprof::collect
