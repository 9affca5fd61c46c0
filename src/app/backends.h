// What --backend names, and the session that each needs.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "collect/onnx/runtime/session.h"
#include "engine/gpu.h"

namespace layerprof::app {

struct BackendOptions {
  std::optional<int> threads;  // By default, the physical cores available.
  bool fuse = true;
  std::string precision;  // Empty for the back end's default.
  std::string plan;       // For the native engine.
  std::map<std::string, std::string> provider_options;
  std::map<std::string, std::string> session_options;
  std::vector<std::string> custom_op_libraries;
};

struct Backend {
  collect::SessionConfig config;
  std::shared_ptr<engine::Gpu> gpu;  // Only for the engine on a GPU.
  int gpu_index = 0;
};

// Whether it is "native", or "native:" and a device.
bool names_engine(std::string_view backend);

// Each name is "ort", "ort:<provider>", or one of the engine's. Throws UsageError for another, or
// for an option that none of them takes, and Error if the provider or the GPU is missing.
std::vector<Backend> configure_backends(const collect::Runtime& runtime,
                                        std::span<const std::string> names,
                                        const BackendOptions& options);

}  // namespace layerprof::app
