#include "engine/cuda/device.h"

#include <fmt/format.h>

#include <array>

#include "engine/cuda/launch.h"
#include "engine/errors.h"
#include "platform/text.h"

namespace layerprof::engine::cuda {

Device::Device(int index) {
  constexpr std::string_view starting = "starting";
  int count = 0;
  check(driver().cuDeviceGetCount(&count), starting);
  if (index >= count) {
    throw GpuError(
        fmt::format("there is no cuda:{}: NVIDIA's driver finds {}", index, counted(count, "GPU")));
  }
  check(driver().cuDeviceGet(&device_, index), starting);
  std::array<char, 256> name{};
  check(driver().cuDeviceGetName(name.data(), name.size() - 1, device_), starting);
  name_ = name.data();

  constexpr int oldest_major = 8;
  const int major = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  if (major < oldest_major) {
    throw GpuError(fmt::format(
        "the {} has compute capability {}.{}, and the engine needs {}.0 or later, as an A100 or an "
        "RTX 30 has; on this GPU use ONNX Runtime's own CUDA provider",
        name_, major, attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR), oldest_major));
  }
  capacity_ = {attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
               attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN),
               attribute(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)};
  check(driver().cuDevicePrimaryCtxRetain(&context_, device_), starting);
}

// At a process's exit the driver may have shut down already, so no result of a release matters.
Device::~Device() {
  {
    const Current current(*this);
    for (const auto& [image, module] : modules_) driver().cuModuleUnload(module);
  }
  driver().cuDevicePrimaryCtxRelease(device_);
}

int Device::attribute(CUdevice_attribute which) const {
  int value = 0;
  check(driver().cuDeviceGetAttribute(&value, which, device_), "describing itself");
  return value;
}

CUfunction Device::function(const KernelCode& code) {
  const std::scoped_lock lock(mutex_);
  if (const auto known = functions_.find(code.name); known != functions_.end())
    return known->second;
  const Current current(*this);
  const std::string loading = fmt::format("loading {}", code.name);
  if (!modules_.contains(code.image)) {
    CUmodule module = nullptr;
    check(driver().cuModuleLoadData(&module, code.image), loading);
    modules_[code.image] = module;
  }
  CUfunction function = nullptr;
  check(driver().cuModuleGetFunction(&function, modules_[code.image], code.name), loading);
  if (code.shared_bytes > 0) {
    check(driver().cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                      code.shared_bytes),
          loading);
  }
  return functions_[code.name] = function;
}

}  // namespace layerprof::engine::cuda
