// A failure inside ONNX Runtime. This is the one place that reads the runtime's error messages.
#pragma once

#include <cstdint>
#include <string_view>

#include "platform/error.h"

namespace layerprof::collect {

class RuntimeError : public Error {
 public:
  enum class Cause : uint8_t {
    unknown,
    out_of_memory,
    out_of_gpu_memory,
    gpu,             // The GPU, its driver, or the libraries that the provider needs.
    system,          // The operating system refused a thread, a file or a library.
    model_too_new,   // Its opset or IR version is newer than the runtime.
    no_deform_conv,  // Only some versions have this operator, and our engine has it.
    unknown_operator,
    weights_elsewhere,  // External data lies outside the model's folder.
    compiled_nodes,     // The graph cannot be saved, since a provider compiled parts of it.
  };

  // what() is the runtime's message, without its C++ file names and signatures.
  explicit RuntimeError(std::string_view runtime_message);

  Cause cause;
};

}  // namespace layerprof::collect
