// One GPU, and the kernels that have been loaded onto it.
#pragma once

#include <map>
#include <mutex>
#include <string>

#include "engine/cuda/driver.h"
#include "engine/cuda/target.h"

namespace layerprof::engine::cuda {

struct KernelCode;

// It uses the GPU's primary context, which PyTorch and ONNX Runtime's own providers share.
class Device {
 public:
  // Throws GpuError if there is no such GPU, or if it or its driver is too old.
  explicit Device(int index);
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  ~Device();

  const std::string& name() const { return name_; }
  const Capacity& capacity() const { return capacity_; }
  CUcontext context() const { return context_; }

  // Loaded when it is first asked for.
  CUfunction function(const KernelCode& code);

 private:
  int attribute(CUdevice_attribute which) const;

  CUdevice device_ = 0;
  CUcontext context_ = nullptr;
  std::string name_;
  Capacity capacity_;

  std::mutex mutex_;
  std::map<const void*, CUmodule> modules_;
  std::map<std::string_view, CUfunction> functions_;
};

// Makes a device current on this thread, and restores the host program's device afterwards.
class Current {
 public:
  // A failure is ignored here. The next driver call then fails, and reports the cause.
  explicit Current(const Device& device)
      : is_pushed_(driver().cuCtxPushCurrent(device.context()) == CUDA_SUCCESS) {}
  Current(const Current&) = delete;
  Current& operator=(const Current&) = delete;

  ~Current() {
    CUcontext popped = nullptr;
    if (is_pushed_) driver().cuCtxPopCurrent(&popped);
  }

 private:
  bool is_pushed_;
};

}  // namespace layerprof::engine::cuda
