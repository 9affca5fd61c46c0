#include "engine/cuda/driver.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include "engine/errors.h"
#include "platform/nvidia_driver.h"

namespace layerprof::engine::cuda {
namespace {

// Code that was compiled for one release of CUDA 12 loads under the driver of any other.
constexpr int oldest_version = 12000;
constexpr std::string_view oldest_driver = "525";

std::string version_text(int version) {
  return fmt::format("{}.{}", version / 1000, version % 1000 / 10);
}

template <typename Function>
void find(void* library, const char* name, Function& function) {
  function = reinterpret_cast<Function>(dlsym(library, name));
  if (function == nullptr) throw GpuError(fmt::format("NVIDIA's driver lacks {}; update it", name));
}

Driver load_driver() {
  if (const std::optional<std::string> problem = find_driver_problem()) throw GpuError(*problem);
  void* const library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  decltype(&cuDriverGetVersion) get_version = nullptr;
  find(library, "cuDriverGetVersion", get_version);
  int version = 0;
  get_version(&version);
  if (version < oldest_version) {
    throw GpuError(fmt::format(
        "NVIDIA's driver is too old: it serves CUDA {}, and the engine needs {}; update it to "
        "version {} or later",
        version_text(version), version_text(oldest_version), oldest_driver));
  }
  Driver loaded{};
#define LAYERPROF_TEXT(name) #name
#define LAYERPROF_FIND(name) find(library, LAYERPROF_TEXT(name), loaded.name);
  LAYERPROF_DRIVER_FUNCTIONS(LAYERPROF_FIND)
  return loaded;
}

}  // namespace

const Driver& driver() {
  static const Driver loaded = load_driver();
  return loaded;
}

void check(CUresult result, std::string_view doing) {
  if (result == CUDA_SUCCESS) return;
  if (result == CUDA_ERROR_UNSUPPORTED_PTX_VERSION) {
    throw GpuError(fmt::format(
        "NVIDIA's driver is too old to compile the engine's kernels for this GPU; update it to one "
        "that serves CUDA {}",
        version_text(CUDA_VERSION)));
  }
  if (result == CUDA_ERROR_NOT_INITIALIZED) {
    throw GpuError(
        "the GPU failed, since CUDA does not survive a fork. Start this process afresh, as "
        "multiprocessing's 'spawn' does");
  }
  const char* text = nullptr;
  driver().cuGetErrorString(result, &text);
  throw GpuError(fmt::format("the GPU failed while {}: {} (CUDA error {})", doing,
                             text != nullptr ? text : "unknown error", static_cast<int>(result)));
}

}  // namespace layerprof::engine::cuda
