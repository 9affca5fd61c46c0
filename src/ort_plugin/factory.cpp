// What the library exports: ONNX Runtime's two entry points, and layerprof's private one.
#include <fmt/format.h>

#include <memory>

#include "ort_plugin/options.h"
#include "ort_plugin/provider.h"

namespace layerprof::ort_plugin {
namespace {

class Factory : public OrtEpFactory {
 public:
  explicit Factory(Runtime runtime) : OrtEpFactory{}, ort_(runtime) {
    ort_version_supported = ORT_API_VERSION;
    GetName = [](const OrtEpFactory*) noexcept { return provider_name; };
    GetVendor = [](const OrtEpFactory*) noexcept { return "layerprof"; };
    GetVendorId = [](const OrtEpFactory*) noexcept { return uint32_t{0}; };
    GetVersion = [](const OrtEpFactory*) noexcept { return LAYERPROF_VERSION; };
    GetSupportedDevices = offer_devices;
    CreateEp = create_provider;
    ReleaseEp = [](OrtEpFactory*, OrtEp* provider) noexcept {
      delete static_cast<Provider*>(provider);
    };
    // A group's inputs and outputs are in ordinary memory, so these have nothing to do.
    CreateAllocator = [](OrtEpFactory*, const OrtMemoryInfo*, const OrtKeyValuePairs*,
                         OrtAllocator** allocator) noexcept -> OrtStatus* {
      *allocator = nullptr;
      return nullptr;
    };
    ReleaseAllocator = [](OrtEpFactory*, OrtAllocator*) noexcept {};
    CreateDataTransfer = [](OrtEpFactory*, OrtDataTransferImpl** transfer) noexcept -> OrtStatus* {
      *transfer = nullptr;
      return nullptr;
    };
    IsStreamAware = [](const OrtEpFactory*) noexcept { return false; };
  }

 private:
  static OrtStatus* offer_devices(OrtEpFactory* self, const OrtHardwareDevice* const* hardware,
                                  size_t hardware_count, OrtEpDevice** devices, size_t room,
                                  size_t* count) noexcept {
    const Runtime& ort = static_cast<Factory*>(self)->ort_;
    *count = 0;
    for (size_t index = 0; index < hardware_count && room > 0; ++index) {
      if (ort->HardwareDevice_Type(hardware[index]) != OrtHardwareDeviceType_CPU) continue;
      return ort.guard([&] {
        ort.check(ort.providers().CreateEpDevice(self, hardware[index], nullptr, nullptr, devices));
        *count = 1;
      });
    }
    return nullptr;
  }

  static OrtStatus* create_provider(OrtEpFactory* self, const OrtHardwareDevice* const* /*devices*/,
                                    const OrtKeyValuePairs* const* /*metadata*/,
                                    size_t /*device_count*/, const OrtSessionOptions* options,
                                    const OrtLogger* logger, OrtEp** provider) noexcept {
    const Runtime& ort = static_cast<Factory*>(self)->ort_;
    Options parsed;
    if (OrtStatus* const status = ort.guard([&] { parsed = read_options(ort, options); })) {
      return status;
    }
    return ort.guard([&] { *provider = std::make_unique<Provider>(ort, parsed, logger).release(); },
                     parsed.sink);
  }

  Runtime ort_;
};

}  // namespace
}  // namespace layerprof::ort_plugin

using namespace layerprof::ort_plugin;

#pragma GCC visibility push(default)
extern "C" {

// NOLINTNEXTLINE(readability-identifier-naming): the runtime looks for this name.
OrtStatus* CreateEpFactories(const char* /*registered_name*/, const OrtApiBase* base,
                             const OrtLogger* /*logger*/, OrtEpFactory** factories, size_t room,
                             size_t* count) {
  const OrtApi* const api = base->GetApi(ORT_API_VERSION);
  // Any version can report an error.
  return Runtime(api != nullptr ? *api : *base->GetApi(1)).guard([&] {
    if (api == nullptr) {
      throw layerprof::Error(fmt::format("{} needs ONNX Runtime 1.{} or later, and this is {}",
                                         provider_name, ORT_API_VERSION, base->GetVersionString()));
    }
    if (room == 0) throw layerprof::Error("ONNX Runtime left no room for a provider");
    factories[0] = new Factory(Runtime(*api));
    *count = 1;
  });
}

// NOLINTNEXTLINE(readability-identifier-naming): the runtime looks for this name.
OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) {
  delete static_cast<Factory*>(factory);
  return nullptr;
}

const PrivateApi* layerprof_private_api(uint32_t version) {
  return version == private_api_version ? &private_api() : nullptr;
}

}  // extern "C"
#pragma GCC visibility pop
