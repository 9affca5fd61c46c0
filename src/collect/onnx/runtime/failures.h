// Turns a failure of the runtime into an error that names its cause and says what to try.
#pragma once

#include <functional>

#include "collect/onnx/runtime/session.h"

namespace layerprof::collect {

// Tries the failed step again with other settings. Throws RuntimeError if it fails again.
using Retry = std::function<void(const SessionConfig&)>;

// Where the runtime's message does not tell the cause, these retry with the default settings on the
// CPU. The model is blamed only if that fails too.
[[noreturn]] void explain_load_failure(const RuntimeError& error, const Runtime& runtime,
                                       const Model& model, const SessionConfig& config,
                                       const Retry& retry);

// Throws CaseError if another shape might work. `remedy` is what to try if the model is to blame.
[[noreturn]] void explain_run_failure(const RuntimeError& error, const SessionConfig& config,
                                      std::string_view remedy, const Retry& retry);

}  // namespace layerprof::collect
