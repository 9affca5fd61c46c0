// What --backend names, and the session that each needs.
#pragma once

#include <map>
#include <string>

#include "collect/onnx/session.h"

namespace layerprof::app {

struct BackendOptions {
  std::optional<int> threads;  // By default, the physical cores available.
  bool fuse = true;
  std::string precision;  // Empty for the back end's own.
  std::string plan;       // For the native engine.
  std::map<std::string, std::string> provider_options;
  std::map<std::string, std::string> session_options;
  std::vector<std::string> custom_op_libraries;
};

// `name` is "ort", "ort:<provider>" or "native". Throws UsageError for another, and Error if the
// runtime lacks the provider.
collect::SessionConfig configure_backend(const collect::Runtime& runtime, const std::string& name,
                                         const BackendOptions& options);

}  // namespace layerprof::app
