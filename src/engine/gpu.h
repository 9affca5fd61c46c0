// The back end for NVIDIA's GPUs. Its code is in cuda/, which is a library of its own that is
// loaded only when it is asked for.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/backend.h"

namespace layerprof::engine {

// What tensor cores multiply. They add in float32 either way. With fp16, the tensors between steps
// are stored as fp16 too.
enum class Precision { tf32, fp16 };

constexpr std::string_view name_of(Precision precision) {
  return precision == Precision::tf32 ? "tf32" : "fp16";
}

struct GpuRequest {
  int index = 0;
  Precision precision = Precision::tf32;
  int threads = 1;  // Host threads, for copying large tensors to and from pinned memory.
};

// `device` is "cuda" or "cuda:1", and `precision` a name or empty. Throws Error for anything else.
GpuRequest parse_gpu_request(std::string_view device, std::string_view precision);

class Gpu : public Backend {
 public:
  // "NVIDIA H100 80GB HBM3"
  virtual std::string name() const = 0;
  virtual Precision precision() const = 0;
  // The names of its tensor-core kernels, in both precisions.
  virtual std::vector<std::string> kernel_names() const = 0;
  // Whether the library was built with the whole list of kernels, and not one of each kind.
  virtual bool has_all_kernels() const = 0;

  // The default first, and then the others, the most promising first.
  virtual std::vector<Choice> candidates(const ConvShape& problem) const = 0;
  virtual bool accepts(const ConvShape& problem, const Choice& choice) const = 0;
  // Times one run. The cache is in the state that it would have in a model whose weights and
  // activations number `model_values`.
  virtual int64_t time_ns(const ConvShape& problem, const Choice& choice, int64_t model_values) = 0;
};

// `folder` holds layerprof's libraries. Throws Error, saying what is missing, if there is no
// such library, driver or GPU, or if one of them is too old.
std::unique_ptr<Gpu> open_gpu(const std::filesystem::path& folder, const GpuRequest& request);

// The library's one export. C++ objects pass through it, so both sides must come from the same
// `build`. If they do not, it returns null.
using GpuEntry = Gpu* (*)(const char* build, const GpuRequest* request);
inline constexpr const char* gpu_entry_symbol = "layerprof_open_gpu";
const char* engine_build();

}  // namespace layerprof::engine
